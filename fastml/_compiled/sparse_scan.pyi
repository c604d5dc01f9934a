from fastml.reference.sparse_scan import nearest as nearest
from fastml.reference.sparse_scan import within as within
