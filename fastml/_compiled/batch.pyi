from fastml.reference.batch import fit_linear as fit_linear
from fastml.reference.batch import own_scores as own_scores
