from fastml.reference.dissimilarities import chi_squared as chi_squared
from fastml.reference.dissimilarities import nearest as nearest
from fastml.reference.dissimilarities import standardised as standardised
