results_fixture = static_library('resultsfixture', 'fixture.c', dependencies: [gst_test_dep, json_dep])
foreach name, deps : {'count': [], 'files': [], 'mqtt': dependency('libmosquitto'), 'overlay': [], 'publish': []}
  test(name,
    executable('test-om' + name, name + '.c',
      c_args: '-DSCHEMA_DIR="@0@"'.format(meson.project_source_root() / 'proto'),
      link_with: results_fixture,
      dependencies: [gst_test_dep, json_dep, deps]),
    depends: gstom, suite: 'results', kwargs: test_kwargs)
endforeach

test('lettering',
  executable('test-lettering', 'lettering.c', '../../gst/overlay/lettering.c',
    include_directories: '../../gst', dependencies: [plugin_deps, gst_test_dep]),
  suite: 'results', kwargs: test_kwargs)
