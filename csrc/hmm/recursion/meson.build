plain_sources += files(
  'lattice.c',
)
kernel_sources += files(
  'across_states.c',
  'log_beta.c',
  'pruning.c',
)
if not get_option('small')
  kernel_sources += files('across_chunks.c')
endif
