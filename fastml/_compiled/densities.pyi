from fastml.reference.densities import classify as classify
from fastml.reference.densities import log_densities as log_densities
from fastml.reference.densities import normalize as normalize
