from fastml.reference.kdtree import build as build
from fastml.reference.kdtree import nearest as nearest
from fastml.reference.kdtree import visited_share as visited_share
from fastml.reference.kdtree import within as within
