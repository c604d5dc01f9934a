from fastml.reference.minkowski import nearest as nearest
from fastml.reference.minkowski import within as within
