from fastml.reference.net_dual import follow_path as follow_path
