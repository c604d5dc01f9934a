from fastml.reference.moments import row_gram as row_gram
from fastml.reference.moments import scatter as scatter
from fastml.reference.moments import scatter_within as scatter_within
