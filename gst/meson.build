gst_deps = [dependency('gstreamer-1.0', version: '>= 1.20'), dependency('gstreamer-base-1.0'),
            dependency('gstreamer-video-1.0')]

# Upstream's analytics metas exist from 1.24 on.
gst_analytics_dep = dependency('gstreamer-analytics-1.0', required: false)
if gst_analytics_dep.found()
  gst_analytics_dep = declare_dependency(dependencies: gst_analytics_dep, compile_args: '-DHAVE_GST_ANALYTICS')
endif

subdir('om')

plugin_sources = files('classes.c', 'gstomcount.c', 'gstomfilter.c', 'gstominfer.c', 'gstomoverlay.c',
  'gstompublish.c', 'gstomtensordec.c', 'gstomtrack.c', 'message.c', 'passage.c', 'plugin.c', 'trial.c')
plugin_deps = [gstommeta_dep, gst_analytics_dep]
subdir('infer')
subdir('overlay')
subdir('publish')

gstom = shared_module('gstom', plugin_sources,
  c_args: '-DPACKAGE="@0@"'.format(meson.project_name()),
  dependencies: plugin_deps,
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: get_option('libdir') / 'gstreamer-1.0')

devenv.prepend('GST_PLUGIN_PATH', meson.current_build_dir())
devenv.set('GST_REGISTRY', meson.current_build_dir() / 'registry.bin')
