from fastml.reference.projections import contrast_sums as contrast_sums
from fastml.reference.projections import project as project
