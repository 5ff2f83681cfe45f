plugin_sources += files('intake.c', 'job.c', 'loader.c', 'pads.c', 'picture.c', 'queue.c', 'regions.c', 'runner.c',
  'settings.c', 'stats.c', 'timing.c', 'upstream.c')
