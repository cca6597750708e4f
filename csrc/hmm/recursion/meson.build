plain_sources += files(
  'lattice.c',
)
kernel_sources += files(
  'across_chunks.c',
  'across_states.c',
  'pruning.c',
)
