from fastml.reference.multitask import descend_blocks as descend_blocks
