embed_example = executable('embed', '../../pipelines/examples/embed.c', dependencies: [gstommeta_dep, gst_app_dep])

pipelines_env = devenv
pipelines_env.prepend('PYTHONPATH', meson.current_source_dir() / '../cameras', meson.current_source_dir() / '../lift')
pipelines_env.set('OM_TEST_BUILD', meson.project_build_root())
pipelines_env.set('OM_TEST_INTROSPECTION', have_introspection.to_string())
pipelines_kwargs = test_kwargs + {
  'suite': 'pipelines',
  'env': pipelines_env,
  'depends': [gstom, om_cameras, omtool, spot_model, stand_ins] + (have_introspection ? gstom_gir : []),
}

test('links', find_program('links.py'), kwargs: pipelines_kwargs + {'depends': []})
test('examples', find_program('examples.py'), kwargs: pipelines_kwargs + {'args': [embed_example]})
# gst-launch-1.0 cannot load a plugin that was built with a sanitizer.
if get_option('b_sanitize') == 'none'
  foreach name : ['pages', 'messages', 'demo']
    test(name, find_program(name + '.py'), kwargs: pipelines_kwargs)
  endforeach
endif
