format_models = static_library('format-models', 'models.c', dependencies: omcore_internal_dep)
format_kwargs = {'link_with': format_models, 'dependencies': [omcore_internal_dep, test_support_dep]}
foreach name : ['aipp', 'builder', 'files']
  test('format-' + name, executable('test-' + name, name + '.c', kwargs: format_kwargs),
    suite: 'format', kwargs: test_kwargs)
endforeach

format_programs = [
  executable('format-samples', 'samples.c', kwargs: format_kwargs),
  executable('build-model', '../../pipelines/examples/build-model.c', dependencies: omcore_dep),
]
foreach name : ['confined', 'foreign', 'layout', 'tool']
  test('format-' + name, find_program(name + '.py'), suite: 'format', depends: omtool,
    kwargs: test_kwargs + {'args': format_programs})
endforeach
