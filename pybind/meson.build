module_source = custom_target(
  'cffi module',
  input: ['generate_module.py', public_headers, internal_headers],
  output: '_elmark.c',
  command: [python, '@INPUT@', '@OUTPUT@'],
)

python.extension_module(
  '_elmark',
  module_source,
  dependencies: elmark_dep,
  limited_api: '3.11',
  install_rpath: host_machine.system() == 'darwin' ? '@loader_path' : '$ORIGIN',
  override_options: ['warning_level=1'],
  install: true,
  subdir: 'elmark',
)

install_subdir('elmark', install_dir: python.get_install_dir())
