plain_sources += files(
  'candidates.c',
  'estimate.c',
  'evidence.c',
  'groups.c',
  'hazards.c',
  'law.c',
  'segments.c',
  'simulate.c',
  'viterbi.c',
)
kernel_sources += files('forward_backward.c')
