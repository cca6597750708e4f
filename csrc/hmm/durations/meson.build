plain_sources += files(
  'blocks.c',
  'candidates.c',
  'estimate.c',
  'evidence.c',
  'groups.c',
  'hazards.c',
  'law.c',
  'messages.c',
  'segments.c',
  'simulate.c',
  'viterbi.c',
)
kernel_sources += files('forward_backward.c')
