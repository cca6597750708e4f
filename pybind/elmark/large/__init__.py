"""Data beyond memory: HDF5 datasets, which are read a block at a time, and Dask arrays."""
