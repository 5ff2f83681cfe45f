test('limits', find_program('limits.py'), suite: 'limits', depends: omtool,
  kwargs: test_kwargs)
test('limits-in-use', executable('test-in-use', 'in-use.c', dependencies: [omcore_internal_dep, test_support_dep]),
  suite: 'limits', kwargs: test_kwargs)
