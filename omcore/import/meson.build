omcore_sources += files(
  'aipp.c',
  'onnx-file.c',
  'onnx-tensor.c',
  'onnx-upgrade.c',
  'onnx.c',
  'open.c',
  'portable.c',
  'source.c',
)
subdir('lift')
