plain_sources += files(
  'emissions.c',
)
kernel_sources += files(
  'categorical.c',
  'counts.c',
  'gaussian.c',
  'gaussian_diagonal.c',
  'gaussian_full.c',
  'gaussian_parameters.c',
  'given.c',
  'panel.c',
  'product.c',
)
