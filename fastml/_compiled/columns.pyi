from fastml.reference.columns import all_finite as all_finite
from fastml.reference.columns import column_sums as column_sums
