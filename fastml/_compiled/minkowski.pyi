from fastml.reference.minkowski import members as members
from fastml.reference.minkowski import nearest as nearest
from fastml.reference.minkowski import within as within
