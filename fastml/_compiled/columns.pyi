from fastml.reference.columns import all_finite as all_finite
from fastml.reference.columns import column_sums as column_sums
from fastml.reference.columns import normal_product as normal_product
