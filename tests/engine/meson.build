engine_deps = [omcore_internal_dep, test_support_dep]
net = static_library('testnet', 'net.c', dependencies: engine_deps)
foreach name : ['cores', 'corners', 'frames', 'growth', 'layers', 'limits', 'matmul', 'memory', 'planner', 'pool']
  test('engine-' + name, executable('test-' + name, name + '.c', link_with: net, dependencies: engine_deps),
    suite: 'engine', kwargs: test_kwargs)
endforeach
test('engine-differential', find_program('differential.py'), suite: 'engine', depends: omtool,
  kwargs: test_kwargs + {'args': []})
