"""Any loss of a linear predictor, with a penalty."""
