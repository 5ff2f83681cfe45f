# Also for the tests of the other elements. Name `gstom` in a test's `depends`.
gst_test_deps = [gstommeta_dep, dependency('gstreamer-check-1.0'), dependency('gstreamer-app-1.0'),
                 test_support_dep]
gst_test_dep = declare_dependency(
  link_with: static_library('gsttestsupport', '../support/gst-models.c', '../support/gst-pipeline.c',
    dependencies: gst_test_deps),
  dependencies: gst_test_deps)

rig_dep = declare_dependency(link_with: static_library('rig', 'rig.c', dependencies: gst_test_dep),
  dependencies: gst_test_dep)
infer_tests = ['fit', 'flow', 'metas', 'pictures', 'properties', 'regions', 'streams', 'swap', 'timing']
if gst_analytics_dep.found()
  infer_tests += 'upstream'
endif
foreach name : infer_tests
  test('infer-' + name, executable('test-' + name, name + '.c', dependencies: [rig_dep, gst_analytics_dep]),
    depends: gstom, suite: 'infer', kwargs: test_kwargs)
endforeach

# These two need the PyGObject of the system's Python.
if have_introspection
  script_kwargs = {'suite': 'infer', 'protocol': 'tap', 'env': devenv, 'timeout': 300}
  test('infer-bindings', find_program('bindings.py'),
    args: executable('make-models', 'make-models.c', dependencies: rig_dep),
    depends: [gstom, gstom_gir], kwargs: script_kwargs)
  test('elements-page', find_program('elements-page'), depends: gstom, kwargs: script_kwargs)
endif
