# Linked with the library's parts, so that the tests reach private functions too.
internals = declare_dependency(link_whole: parts, include_directories: private_includes,
                               dependencies: system_libraries)

foreach variant, flags : variant_flags
  test(f'simd_@variant@',
       executable(f'test_simd_@variant@', 'test_simd.c', c_args: flags, dependencies: internals))
endforeach

test('pool', executable('test_pool', 'test_pool.c', c_args: c_flags, dependencies: internals),
     timeout: 300)
foreach part : ['hmm', 'elm']
  test(part, executable(f'test_@part@', f'test_@part@.c', c_args: c_flags,
                        dependencies: [elmark_dep, system_libraries]),
       timeout: 600)
endforeach

wrappers = '-Wl,--wrap=posix_memalign,--wrap=pthread_create'
if cc.has_link_argument(wrappers)
  test('workspace', executable('test_workspace', 'test_workspace.c', c_args: c_flags,
                               link_args: wrappers, dependencies: internals),
       timeout: 600)
endif
