foreach name : ['operators', 'fusion', 'structure', 'compare']
  test('lift-' + name, find_program(name + '.py'), suite: 'lift', depends: omtool, kwargs: test_kwargs)
endforeach

test('lift-limits', find_program('limits.py'), suite: ['lift', 'limits'], depends: omtool,
  kwargs: test_kwargs)

test('lift-real-files', find_program('real_files.py'), suite: 'lift', depends: omtool,
  kwargs: test_kwargs + {'args': [meson.project_build_root() / 'tests' / 'fake-acl',
                                  get_option('gstreamer').to_string()]})
