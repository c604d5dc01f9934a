from fastml.reference.lapack import absorb_rows as absorb_rows
from fastml.reference.lapack import cholesky as cholesky
from fastml.reference.lapack import cholesky_in_place as cholesky_in_place
from fastml.reference.lapack import cholesky_solve as cholesky_solve
from fastml.reference.lapack import pivoted_cholesky as pivoted_cholesky
from fastml.reference.lapack import triangular_solve as triangular_solve
