from fastml.reference.polynomial import dense_terms as dense_terms
from fastml.reference.polynomial import sparse_terms as sparse_terms
