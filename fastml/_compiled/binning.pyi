from fastml.reference.binning import by_rows as by_rows
from fastml.reference.binning import encode as encode
from fastml.reference.binning import find_edges as find_edges
