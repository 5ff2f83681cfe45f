omcore_public_inc = include_directories('include')
omcore_inc = [omcore_public_inc, include_directories('.'), proto_inc]
omcore_deps = [glib_deps, json_dep, math_dep, protobuf_dep, yaml_dep, dependency('threads')]

# The instruction sets of base/isa.h.
isa_flags = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2_flags = ['-mavx2', '-mfma', '-mf16c', '-mbmi2']
  avx512_flags = avx2_flags + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  isa_flags += {
    'avx2': avx2_flags,
    'avx512': avx512_flags,
    'avx512dot': avx512_flags + ['-mavx512vbmi', '-mavx512vnni', '-mavx512bf16'],
  }
endif

# Each folder adds its files: plain sources, and kernels that are compiled once per instruction set.
omcore_sources = []
kernel_sources = []
float_kernel_sources = [] # the same, but for avx512dot
subdir('base')
subdir('format')
subdir('graph')
subdir('builder')
subdir('import')
subdir('backend')
subdir('runtime')
subdir('vision')

# Tracking every variable of the unrolled kernels takes longer than compiling them.
kernel_debug_flags = get_option('debug') ? ['-g1'] : []
kernel_libs = []
foreach isa, flags : isa_flags
  # Sanitizers check the kernels' one source in its baseline build; the wider ones would take them many minutes.
  if isa != 'baseline' and get_option('b_sanitize') != 'none'
    flags += '-fno-sanitize=all'
  endif
  kernel_libs += static_library('omkernels-' + isa, kernel_sources, isa == 'avx512dot' ? [] : float_kernel_sources,
    c_args: flags + ['-DOM_ISA=' + isa, '-ffp-contract=fast', '-fno-math-errno', '-Wno-psabi'] + kernel_debug_flags,
    include_directories: omcore_inc,
    dependencies: glib_deps,
    gnu_symbol_visibility: 'hidden')
endforeach

omcore_static = static_library('omcore-internal', omcore_sources, proto_generated,
  c_args: '-DG_LOG_DOMAIN="om"',
  include_directories: omcore_inc,
  dependencies: omcore_deps,
  link_whole: kernel_libs,
  gnu_symbol_visibility: 'hidden')
omcore = shared_library('omcore',
  include_directories: omcore_public_inc,
  link_whole: omcore_static,
  dependencies: omcore_deps,
  version: meson.project_version(),
  install: true)

omcore_dep = declare_dependency(link_with: omcore, include_directories: omcore_public_inc,
  dependencies: [glib_deps, math_dep])
# For tests that reach below the public interface.
proto_headers = []
foreach generated : proto_generated
  proto_headers += generated[1]
endforeach
omcore_internal_dep = declare_dependency(link_with: omcore_static, include_directories: omcore_inc,
  sources: proto_headers, dependencies: omcore_deps)

install_subdir('include/om', install_dir: get_option('includedir'))
import('pkgconfig').generate(omcore, description: 'Runs Ascend .om and ONNX models', requires: 'gio-2.0')

subdir('tool')
