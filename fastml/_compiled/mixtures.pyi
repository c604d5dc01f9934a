from fastml.reference.mixtures import mixture_moments as mixture_moments
from fastml.reference.mixtures import soft_moments as soft_moments
