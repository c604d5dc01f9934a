from fastml.reference.ratings import pair_products as pair_products
from fastml.reference.ratings import refine_factors as refine_factors
from fastml.reference.ratings import solve_factors as solve_factors
