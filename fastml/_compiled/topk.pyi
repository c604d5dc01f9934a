from fastml.reference.topk import nearest_rows as nearest_rows
from fastml.reference.topk import vote as vote
