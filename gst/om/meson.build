gstommeta = shared_library('gstommeta',
  'bindings.c', 'count-meta.c', 'frame-meta.c', 'move.c', 'object-meta.c', 'regions.c', 'relations.c',
  'tensor-meta.c',
  dependencies: [gst_deps, gst_analytics_dep, omcore_dep],
  include_directories: include_directories('../..'),
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  install: true)
gstommeta_dep = declare_dependency(link_with: gstommeta, include_directories: include_directories('../..'),
  dependencies: [gst_deps, omcore_dep])

install_headers('bindings.h', 'count-meta.h', 'meta.h', subdir: 'gst/om')
import('pkgconfig').generate(gstommeta, description: 'The metas that the om elements attach to video',
  requires: ['gstreamer-1.0', omcore])

introspection = get_option('introspection').disable_auto_if(meson.is_cross_build())
have_introspection = dependency('gobject-introspection-1.0', required: introspection).found()
if have_introspection
  gstom_gir = import('gnome').generate_gir(gstommeta,
    sources: ['bindings.c', 'bindings.h'],
    namespace: 'GstOm',
    nsversion: '1.0',
    identifier_prefix: 'GstOm',
    symbol_prefix: 'gst_om',
    header: 'gst/om/bindings.h',
    export_packages: 'gstommeta',
    includes: 'Gst-1.0',
    dependencies: [gst_deps, omcore_dep],
    extra_args: '--quiet',
    fatal_warnings: get_option('werror'),
    install: true)
  devenv.prepend('GI_TYPELIB_PATH', meson.current_build_dir())
  devenv.prepend('LD_LIBRARY_PATH', meson.current_build_dir())
endif
