project(
  'elmark', 'c',
  version: '0.2.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.6',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

if get_option('python')
  python = import('python').find_installation(pure: false)
endif

subdir('csrc')
if get_option('python')
  subdir('pybind')
endif
if get_option('tests')
  subdir('tests/c')
endif
