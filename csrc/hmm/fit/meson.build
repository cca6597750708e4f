plain_sources += files(
  'em_step.c',
  'floors.c',
  'gaussians.c',
  'momentum.c',
  'reestimate.c',
  'regression.c',
  'summary.c',
)
