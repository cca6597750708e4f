"""Every call of the C library, and the arrays that it reads."""
