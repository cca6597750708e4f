plain_sources += files(
  'alignment.c',
  'delay_lines.c',
  'structure.c',
)
kernel_sources += files(
  'band_kernel.c',
  'delay_lines_kernel.c',
)
