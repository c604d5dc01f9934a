from fastml.reference.assignment import nearest as nearest
from fastml.reference.assignment import nearest_by_copy as nearest_by_copy
from fastml.reference.assignment import reassign as reassign
