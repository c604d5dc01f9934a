from fastml.reference.subtrees import paths as paths
from fastml.reference.subtrees import preorder as preorder
from fastml.reference.subtrees import weakest_links as weakest_links
