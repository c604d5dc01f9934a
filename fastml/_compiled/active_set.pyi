from fastml.reference.active_set import duality_gap as duality_gap
from fastml.reference.active_set import follow_path as follow_path
from fastml.reference.active_set import minimise_l1_quadratic as minimise_l1_quadratic
