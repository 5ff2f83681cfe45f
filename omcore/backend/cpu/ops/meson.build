omcore_sources += files(
  'attention.c', 'binary.c', 'call.c', 'context.c', 'control.c', 'conv.c', 'einsum.c', 'fold.c', 'gather.c',
  'move.c', 'normalise.c', 'pooling.c', 'product.c', 'quantise.c', 'recurrent.c', 'reduce.c', 'registry.c',
  'resize.c', 'runner.c', 'sample.c', 'select.c', 'shape.c', 'signature.c', 'specialise.c', 'unary.c', 'walk.c',
  'window.c', 'workspace.c')
kernel_sources += files('rows.c')
