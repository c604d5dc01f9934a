from fastml.reference.row_sets import draw_counts as draw_counts
from fastml.reference.row_sets import rank_integers as rank_integers
from fastml.reference.row_sets import rows_by_code as rows_by_code
