from fastml.reference.graphs import backup as backup
from fastml.reference.graphs import gather as gather
from fastml.reference.graphs import gather_rows as gather_rows
