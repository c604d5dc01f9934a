from fastml.reference.density import graph_leaders as graph_leaders
from fastml.reference.density import join_pairs as join_pairs
from fastml.reference.density import tree_leaders as tree_leaders
from fastml.reference.density import weigh_pairs as weigh_pairs
