plain_sources += files(
  'array_mul.c',
  'best_paths.c',
  'graph.c',
  'inference.c',
  'model.c',
  'offsets.c',
  'prepare.c',
  'probabilities.c',
  'stream.c',
)
kernel_sources += files(
  'array_mul_kernel.c',
  'fixed_lag_kernel.c',
)

subdir('band')
subdir('chain')
subdir('durations')
subdir('emissions')
subdir('fit')
subdir('init')
subdir('parts')
subdir('recursion')
subdir('schedule')
