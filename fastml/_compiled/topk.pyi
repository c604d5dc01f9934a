from fastml.reference.topk import nearest_rows as nearest_rows
