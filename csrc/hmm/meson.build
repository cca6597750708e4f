plain_sources += files('array_mul.c')
kernel_sources += files('kernels/array_mul.c')
