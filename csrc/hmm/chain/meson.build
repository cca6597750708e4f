plain_sources += files(
  'chain.c',
  'dense.c',
  'edges.c',
  'inputs.c',
  'mixing.c',
  'simulate.c',
  'stationary.c',
  'weights.c',
)
kernel_sources += files('softmax.c')
