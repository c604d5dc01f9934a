from fastml.reference.itemsets import frequent as frequent
