from fastml.reference.dissimilarities import nearest as nearest
