from fastml.reference.assignment import nearest as nearest
from fastml.reference.assignment import reassign as reassign
