from fastml.reference.covariances import recenter as recenter
from fastml.reference.covariances import whiten as whiten
