plain_sources += files(
  'batch.c',
  'conjugate.c',
  'em_step.c',
  'floors.c',
  'gaussians.c',
  'extrapolation.c',
  'reestimate.c',
  'regression.c',
  'summary.c',
)
kernel_sources += files('statistics.c')
