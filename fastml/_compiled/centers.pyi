from fastml.reference.centers import move_to_means as move_to_means
from fastml.reference.centers import own_distances as own_distances
from fastml.reference.centers import squared_moves as squared_moves
from fastml.reference.centers import transfer as transfer
