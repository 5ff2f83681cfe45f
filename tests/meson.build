test_support_dep = declare_dependency(
  link_with: static_library('testsupport', 'support/golden.c', 'support/support.c',
    include_directories: omcore_public_inc, dependencies: glib_deps),
  include_directories: 'support')

devenv.prepend('PYTHONPATH', meson.current_source_dir() / 'support')

# For every test(): a GLib test program, or a script that prints TAP. tests/run adds OM_TEST_DATA.
test_kwargs = {'protocol': 'tap', 'env': devenv, 'timeout': 300,
               'args': ['--tap', '--seed=R02S6f6d0000000000000000000000000001']}

subdir('base')
subdir('format')
subdir('operators')
subdir('engine')
subdir('runtime')
subdir('lift')
subdir('fake-acl')
subdir('ascend')
subdir('prepare')
subdir('decode')
subdir('analytics')
subdir('install')
subdir('fuzz')
subdir('limits')
if get_option('gstreamer')
  subdir('infer')
  subdir('results')
  subdir('cameras')
  subdir('pipelines')
  subdir('soak')
  subdir('bench')
endif
