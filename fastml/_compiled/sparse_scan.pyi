from fastml.reference.sparse_scan import nearest as nearest
