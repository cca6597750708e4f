"""Data as users hold them: arrays, tables, HDF5 datasets and Dask arrays."""
