test('soak', executable('test-soak', 'soak.c', dependencies: gst_test_dep),
  depends: gstom, suite: 'soak', kwargs: test_kwargs)
executable('measure-growth', 'growth.c', dependencies: gst_test_dep)
