"""k-means: its starts and Lloyd's algorithm."""
