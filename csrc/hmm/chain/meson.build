plain_sources += files(
  'chain.c',
  'dense.c',
  'edges.c',
  'inputs.c',
  'simulate.c',
)
