from fastml.reference.medians import cluster_medians as cluster_medians
from fastml.reference.medians import nearest_manhattan as nearest_manhattan
