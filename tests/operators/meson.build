operator_test_args = ['-DDOCS_PAGE="@0@"'.format(meson.project_source_root() / 'docs/operators.md')]
if get_option('b_sanitize') != 'none'
  operator_test_args += '-DOM_SANITIZED'
endif
foreach name : ['allocations', 'damaged', 'kernel', 'models', 'nodes']
  test('operators-' + name,
    executable('test-' + name, name + '.c', 'node-tests.c', c_args: operator_test_args,
      dependencies: [omcore_internal_dep, test_support_dep]),
    suite: 'operators', kwargs: test_kwargs)
endforeach

foreach name : ['differential', 'files']
  test('operators-' + name, find_program(name + '.py'), suite: 'operators', depends: omtool, kwargs: test_kwargs)
endforeach

edge_kernel = shared_module('edge-kernel', '../../pipelines/examples/edge-kernel.c', name_prefix: '',
  dependencies: omcore_dep)
if get_option('gstreamer')
  test('operators-module',
    executable('test-module', 'module.c', '../support/gst-models.c', '../support/gst-pipeline.c',
      c_args: ['-DMODULE="@0@"'.format(edge_kernel.full_path()), '-DLIBRARY="@0@"'.format(omcore.full_path())],
      dependencies: [gstommeta_dep, dependency('gstreamer-check-1.0'), dependency('gstreamer-app-1.0'),
                     test_support_dep]),
    depends: [edge_kernel, gstom], suite: 'operators', kwargs: test_kwargs)
endif
