"""Rows that are read a chunk at a time, from a memory map or on Dask."""
