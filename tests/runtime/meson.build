fake_device = files('fake.c')
foreach name : ['batcher', 'threads']
  test(name, executable('test-' + name, name + '.c', fake_device, dependencies: omcore_internal_dep),
    suite: 'runtime', kwargs: test_kwargs)
endforeach

test('executor', executable('test-executor', 'executor.c', dependencies: [omcore_dep, test_support_dep]),
  suite: 'runtime', kwargs: test_kwargs)

run_model_example = executable('run-model', '../../pipelines/examples/run-model.c', dependencies: omcore_dep)
test('run-and-bench', find_program('tool.py'), suite: 'runtime', depends: omtool,
  kwargs: test_kwargs + {'args': [run_model_example]})
