# Linked with the library's parts, so that the tests reach private functions too.
internals = declare_dependency(link_whole: parts, include_directories: private_includes,
                               dependencies: system_libraries)

foreach variant, flags : variant_flags
  test(f'simd_@variant@',
       executable(f'test_simd_@variant@', 'test_simd.c', c_args: flags, dependencies: internals))
endforeach
