omcore_sources += files('attribute.c', 'constant.c', 'convolution.c', 'elementwise.c', 'fix-pipe.c', 'fusion.c',
  'geometry.c', 'hints.c', 'inference.c', 'layout.c', 'lift.c', 'limits.c', 'machine-code.c', 'matrix.c',
  'operand.c', 'pooling.c', 'reduction.c', 'shape.c', 'slice.c', 'suppression.c', 'types.c', 'walk.c',
  'window.c', 'wiring.c', 'wiring-search.c')
