from fastml.reference.topk import largest_products as largest_products
from fastml.reference.topk import nearest_rows as nearest_rows
from fastml.reference.topk import vote as vote
