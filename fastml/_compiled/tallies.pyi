from fastml.reference.tallies import add_by_class as add_by_class
from fastml.reference.tallies import class_scores as class_scores
