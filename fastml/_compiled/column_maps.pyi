from fastml.reference.column_maps import write_dense as write_dense
from fastml.reference.column_maps import write_sparse as write_sparse
