from fastml.reference.silhouettes import mean_distances as mean_distances
