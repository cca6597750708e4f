# The package for CMake's find_package. Its paths are relative, so the installation can be moved.
linked = {
  'posix': host_machine.system() == 'darwin' ? 'libelmark.dylib' : 'libelmark.so',
  'windows': 'libelmark.dll.a',
  'none': 'libelmark.a',
}
lib_folder = get_option('prefix') / get_option('libdir')
package = {
  'version': meson.project_version(),
  'lib_to_include': import('fs').relative_to(get_option('prefix') / get_option('includedir'), lib_folder),
  'library': linked[platform],
  'kind': platform == 'posix' ? 'SHARED' : 'UNKNOWN',
  'static_libraries': platform == 'posix' ? 'm;pthread;${CMAKE_DL_LIBS}' : 'm',
}
foreach name : ['elmarkConfig.cmake', 'elmarkConfigVersion.cmake']
  configure_file(input: f'@name@.in', output: name, configuration: package,
                 install_dir: get_option('libdir') / 'cmake/elmark')
endforeach
