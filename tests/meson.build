test_support_dep = declare_dependency(
  link_with: static_library('testsupport', 'support/golden.c', 'support/support.c',
    include_directories: omcore_public_inc, dependencies: glib_deps),
  include_directories: 'support')

devenv.prepend('PYTHONPATH', meson.current_source_dir() / 'support')
devenv.set('OM_TEST_SANITIZE', get_option('b_sanitize'))
if get_option('b_sanitize').contains('address')
  devenv.set('ASAN_OPTIONS', ':'.join([
    'verify_asan_link_order=0', # GStreamer's plugin scanner lacks the sanitizer that the plugin brings along
    'intercept_strstr=0', # it reads the whole text in each call, which makes splitting quadratic
    'intercept_tls_get_addr=0', # the leak check can crash on its guess at a loaded module's thread-local data
  ]))
endif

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
