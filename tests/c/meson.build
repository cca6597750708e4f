# Linked with the library's parts, so that the tests reach private functions too.
internals = declare_dependency(link_whole: parts, include_directories: private_includes,
                               dependencies: system_libraries)

foreach variant, flags : variant_flags
  test(f'simd_@variant@',
       executable(f'test_simd_@variant@', 'test_simd.c', c_args: flags, dependencies: internals))
endforeach

test('interrupt', executable('test_interrupt', 'test_interrupt.c', c_args: c_flags,
                             dependencies: internals))
test('integer_gram', executable('test_integer_gram', 'test_integer_gram.c', c_args: c_flags,
                                dependencies: internals),
     timeout: 600)
test('platform', executable('test_platform', 'test_platform.c', c_args: c_flags,
                            dependencies: internals),
     timeout: 300)
foreach part : ['hmm', 'families', 'graph', 'alignment', 'durations', 'elm']
  test(part, executable(f'test_@part@', f'test_@part@.c', c_args: c_flags,
                        dependencies: [elmark_dep, system_libraries]),
       timeout: 600)
endforeach

# The rest fork, cancel threads, wrap the C library or map memory.
if platform != 'posix'
  subdir_done()
endif

test('pool', executable('test_pool', 'test_pool.c', c_args: c_flags, dependencies: internals),
     timeout: 300)

wrappers = '-Wl,--wrap=posix_memalign,--wrap=pthread_create'
if cc.has_link_argument(wrappers)
  foreach part, flags : {'workspace': [], 'fuzz': get_option('fuzzer') ? ['-fsanitize=fuzzer'] : []}
    test(part, executable(f'test_@part@', f'test_@part@.c', c_args: c_flags,
                          link_args: [wrappers, flags], dependencies: internals),
         timeout: 600)
  endforeach
endif

if host_machine.system() == 'linux' and cc.sizeof('void *') == 8
  large = executable('test_large', 'test_large.c', c_args: c_flags,
                     dependencies: [elmark_dep, system_libraries])
  test('far_apart', large)
  test('billions', large, args: 'billions', suite: 'slow', timeout: 600)
endif
