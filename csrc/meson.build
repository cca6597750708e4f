cc = meson.get_compiler('c')
# Exported models call exp, so programs link libm too.
libm = cc.find_library('m', required: false)
platform = get_option('platform')
if platform == 'auto'
  platform = {'windows': 'windows', 'none': 'none', 'wasi': 'none'}.get(host_machine.system(), 'posix')
endif
system_libraries = platform == 'posix' ? [libm, dependency('threads'), dependency('dl')] : [libm]
private_includes = include_directories('.', 'include')
public_headers = files('include/elmark.h')
internal_headers = files('include/elmark_internal.h')

# Fused multiply-adds are written out where they are meant, so that every compiler rounds alike.
c_flags = ['-D_GNU_SOURCE']
c_flags += cc.get_supported_arguments('-ffp-contract=off', '-fno-math-errno', '-Wshadow', '-Wpointer-arith', '-Wno-psabi',
                                      '-Wno-missing-field-initializers')
# GCC would otherwise reorder chains that run in lockstep, and spill them.
if cc.get_id() == 'gcc' and not get_option('small')
  c_flags += '-fno-tree-ter'
endif
# On Windows, GCC does not align the stack for the AVX registers that it spills.
if platform == 'windows' and cc.get_id() == 'gcc'
  c_flags += '-Wa,-muse-unaligned-vector-move'
endif
if platform == 'none'
  c_flags += '-DELMARK_NO_OS'
endif
if get_option('small')
  c_flags += '-DELMARK_SMALL=1'
endif
# These let a static link drop what a program does not call.
if not get_option('python') and platform != 'windows'
  c_flags += ['-ffunction-sections', '-fdata-sections']
endif
if get_option('b_sanitize') != 'none'
  c_flags += '-DELMARK_SANITIZED'
endif

if get_option('fuzzer')
  c_flags += ['-fsanitize=fuzzer-no-link', '-fno-sanitize-coverage=trace-cmp', '-DELMARK_FUZZER']
endif

# Compiled once.
plain_sources = files(
  'linalg/cholesky.c',
  'linalg/eigen.c',
  'linalg/logarithm.c',
  'linalg/matrix.c',
  'linalg/pseudo_inverse.c',
)
# Compiled once per back end and precision.
kernel_sources = files('linalg/logarithm_kernel.c')
# Compiled once per back end, in double precision.
double_kernel_sources = []
# Compiled once per set of integer instructions; see simd/dot.h.
dot_sources = []
subdir('elm')
subdir('hmm')
subdir('hybrid')
subdir('runtime')

# Best last. Those without flags run on every processor of their family.
known_backends = {
  'generic': {'family': host_machine.cpu_family(), 'bytes': get_option('generic_vector_bytes'), 'flags': []},
  'neon': {'family': 'aarch64', 'bytes': '16', 'flags': []},
  'avx2': {'family': 'x86_64', 'bytes': '32', 'flags': ['-mavx2', '-mfma']},
  'avx512': {'family': 'x86_64', 'bytes': '64', 'flags': ['-mavx512f', '-mfma']},
}
# The integer instructions of each back end, best last, with the flags that they add.
known_dots = {
  'generic': {'generic': []},
  'neon': {'neon': [], 'neon_dotprod': ['-march=armv8.2-a+dotprod']},
  'avx2': {'avx2': []},
  'avx512': {'avx512_bw': ['-mavx512bw'], 'avx512_vnni': ['-mavx512bw', '-mavx512vnni']},
}
backends = {}
each_backend = []
has_baseline = false
foreach isa, backend : known_backends
  if isa in get_option('backends') and backend['family'] == host_machine.cpu_family()
    backends += {isa: backend}
    each_backend += f'X(@isa@, __VA_ARGS__)'
    has_baseline = has_baseline or backend['flags'] == []
  endif
endforeach
assert(has_baseline, 'backends needs one that runs on every processor: generic, or neon on Arm')

variant_flags = {}
dot_flags = {}
each_dot = []
foreach isa, backend : backends
  flags = c_flags + backend['flags'] + [
    f'-DELMARK_ISA_HEADER="simd/@isa@.h"',
    '-DELMARK_VECTOR_BYTES=' + backend['bytes'],
  ]
  foreach bits : ['64', '32']
    variant_flags += {f'@isa@_f@bits@': flags + [f'-DELMARK_ISA=@isa@', f'-DELMARK_BITS=@bits@']}
  endforeach
  foreach dot, added : known_dots[isa]
    each_dot += f'X(@dot@, @isa@, __VA_ARGS__)'
    dot_flags += {
      f'@dot@_int8': flags + added + [
        f'-DELMARK_ISA=@dot@',
        '-DELMARK_BITS=32',
        '-DELMARK_DOT_' + dot.to_upper(),
      ],
    }
  endforeach
endforeach
configure_file(output: 'backends.h',
               configuration: {'ELMARK_EACH_BACKEND(X, ...)': ' '.join(each_backend),
                               'ELMARK_EACH_DOT(X, ...)': ' '.join(each_dot)})

common = {
  'include_directories': private_includes,
  'dependencies': system_libraries,
  'gnu_symbol_visibility': 'hidden',
}
parts = [static_library('plain', plain_sources, c_args: c_flags, kwargs: common)]
foreach variant, flags : variant_flags + dot_flags
  # The kernels are vectorised and unrolled by hand; -O3 only makes them larger.
  sources = variant in dot_flags ? dot_sources : kernel_sources
  sources += variant.endswith('f64') ? double_kernel_sources : []
  parts += static_library(variant, sources, c_args: flags, kwargs: common,
                          override_options: get_option('optimization') == '3' ? ['optimization=2'] : [])
endforeach

# Workers may outlive a dlclose, so the code must stay mapped.
library_settings = {
  'link_whole': parts,
  'dependencies': system_libraries,
  'link_args': platform == 'windows' ? ['-static-libgcc'] : cc.get_supported_link_arguments('-Wl,-z,nodelete'),
  'install': true,
}
if get_option('python')
  libelmark = shared_library('elmark', kwargs: library_settings,
                             install_dir: python.get_install_dir() / 'elmark')
  python.install_sources(public_headers, subdir: 'elmark/include')
else
  if platform == 'none'
    libelmark = static_library('elmark', kwargs: library_settings)
  else
    libelmark = both_libraries('elmark', kwargs: library_settings, version: meson.project_version())
  endif
  subdir('cmake')
  install_headers(public_headers)
  import('pkgconfig').generate(libelmark, libraries: libm,
                               description: 'Hidden Markov models and extreme learning machines')
endif

elmark_dep = declare_dependency(link_with: libelmark, dependencies: libm,
                                include_directories: include_directories('include'))
meson.override_dependency('elmark', elmark_dep)
