from fastml.reference.graphs import backup as backup
from fastml.reference.graphs import gather as gather
