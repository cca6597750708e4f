plain_sources += files(
  'cluster.c',
  'discrete.c',
  'groups.c',
  'kmeans.c',
  'merge.c',
  'mixture.c',
)
kernel_sources += files(
  'blocks.c',
  'lanes.c',
)
