plain_sources += files('accumulate.c', 'factor.c', 'layer.c', 'predict.c', 'ranking.c',
                       'selection.c', 'slab.c', 'tally.c', 'transform.c', 'values.c')
kernel_sources += files('kernels/gram.c', 'kernels/layer.c', 'kernels/selection.c',
                        'kernels/winograd_gram.c')
double_kernel_sources += files('kernels/factor.c', 'kernels/ranking.c')
dot_sources += files('kernels/integer_gram.c')
