from fastml.reference.seeding import draw_rows as draw_rows
from fastml.reference.seeding import try_centers as try_centers
