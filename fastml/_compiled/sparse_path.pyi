from fastml.reference.sparse_path import follow_path as follow_path
