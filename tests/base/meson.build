foreach name : ['tensor', 'text']
  test(name, executable('test-' + name, name + '.c', dependencies: [omcore_internal_dep, test_support_dep]),
    suite: 'base', kwargs: test_kwargs)
endforeach
