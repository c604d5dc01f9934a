from fastml.reference.centers import own_distances as own_distances
from fastml.reference.centers import transfer as transfer
