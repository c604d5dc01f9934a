from fastml.reference.traversal import leaves as leaves
from fastml.reference.traversal import sums as sums
