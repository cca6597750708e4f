plain_sources += files(
  'cluster.c',
  'groups.c',
  'kmeans.c',
  'merge.c',
  'mixture.c',
  'moves.c',
  'search.c',
  'seeds.c',
)
kernel_sources += files(
  'blocks.c',
  'lanes.c',
)
