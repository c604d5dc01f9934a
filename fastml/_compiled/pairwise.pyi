from fastml.reference.pairwise import kernel_expansion as kernel_expansion
from fastml.reference.pairwise import kernel_matrix as kernel_matrix
