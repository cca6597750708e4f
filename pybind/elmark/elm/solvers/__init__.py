"""Hidden layers, their Gram matrices and the least-squares solve: in C, NumPy or CuPy."""
