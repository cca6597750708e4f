plain_sources += files('accumulate.c', 'layer.c', 'predict.c', 'selection.c', 'slab.c',
                       'tally.c', 'transform.c', 'values.c')
kernel_sources += files('kernels/gram.c', 'kernels/layer.c', 'kernels/selection.c',
                        'kernels/winograd_gram.c')
dot_sources += files('kernels/integer_gram.c')
