foreach name : ['tracker', 'counter']
  test(name, executable('test-' + name, name + '.c', dependencies: omcore_dep), suite: 'analytics', kwargs: test_kwargs)
endforeach
test('matcher', executable('test-matcher', 'matcher.c', dependencies: omcore_internal_dep), suite: 'analytics',
  kwargs: test_kwargs)
