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
double_kernel_sources += files(
  'bernoulli.c',
  'beta.c',
  'exponential.c',
  'gamma.c',
  'log_normal.c',
  'negative_binomial.c',
  'student_t.c',
  'univariate.c',
  'von_mises.c',
)
