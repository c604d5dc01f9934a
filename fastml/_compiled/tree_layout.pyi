from fastml.reference.tree_layout import pack as pack
