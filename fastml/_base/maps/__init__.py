"""The column map, of which imputers, scalers, encoders and their compositions are all made."""
