from fastml.reference.online import epoch as epoch
from fastml.reference.online import swap_down as swap_down
