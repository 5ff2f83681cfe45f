omcore_sources += files('cores.c', 'cpu.c', 'execute.c', 'frames.c', 'matmul.c', 'memory.c', 'pool.c',
  'layers/call.c', 'layers/convolution.c', 'layers/convolution-pack.c', 'layers/convolution-run.c',
  'layers/panel.c', 'layers/copy.c', 'layers/depthwise.c', 'layers/filtered.c',
  'layers/layer.c', 'layers/reduce.c', 'layers/resize.c', 'layers/steps.c', 'layers/winograd.c',
  'lower/elementwise.c', 'lower/forms.c', 'lower/lower.c', 'lower/movement.c', 'lower/piece.c',
  'lower/products.c', 'lower/quantised.c', 'lower/view.c', 'lower/windows.c',
  'plan/arena.c', 'plan/backdrop.c', 'plan/fuse.c', 'plan/plan.c', 'plan/prune.c', 'plan/stages.c')
kernel_sources += files('kernels/gemm-bf16.c', 'kernels/gemm-int8.c', 'kernels/pixels.c', 'kernels/table.c')
float_kernel_sources += files('kernels/balance.c', 'kernels/gemm-f32.c', 'kernels/gemm-paired.c',
  'kernels/gemm-twin.c', 'kernels/slide.c', 'kernels/steps.c', 'kernels/winograd.c')
subdir('ops')
