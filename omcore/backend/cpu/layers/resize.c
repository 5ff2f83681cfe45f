/* Nearest and bilinear resizing. */
#include "backend/cpu/layers/layers.h"

typedef struct {
  OmLayer layer;
  OmResizeTap *y, *x;
} Resize;

static OmRange resize_input_rows(const OmLayer *layer, OmRange rows)
{
  const Resize *self = (const Resize *)layer;
  return (OmRange){self->y[rows.first].first, self->y[rows.end - 1].second + 1};
}

static void resize_run(const OmLayer *layer, const OmLayerTask *task)
{
  const Resize *self = (const Resize *)layer;
  const OmMap *input = om_layer_input(layer, 0), *output = layer->output;
  for (int y = task->rows.first; y < task->rows.end; y++) {
    const OmResizeTap *tap = &self->y[y];
    const float *rows[2] = {om_task_row(task, 0, input, tap->first),
                            om_task_row(task, 0, input, tap->second)};
    layer->kernels->resize(om_task_row(task, 0, output, y), output->pixel_stride, rows, input->pixel_stride,
                           tap->weight, self->x, output->width, output->channels);
  }
}

static void resize_finalize(OmLayer *layer)
{
  g_free(((Resize *)layer)->y);
  g_free(((Resize *)layer)->x);
}

static const OmLayerClass resize_class = {
    .name = "resize",
    .input_rows = resize_input_rows,
    .run = resize_run,
    .finalize = resize_finalize,
};

OmLayer *om_resize_new(const OmMap *input, const OmResizeTap *y, const OmResizeTap *x, const OmMap *output)
{
  Resize *self = om_layer_new_simple(&resize_class, sizeof *self, input, 1, output);
  self->y = g_memdup2(y, output->height * sizeof *y);
  self->x = g_memdup2(x, output->width * sizeof *x);
  self->layer.tables_size = ((size_t)output->height + output->width) * sizeof *y;
  return &self->layer;
}

gboolean om_layer_is_resize(const OmLayer *layer)
{
  return layer->class == &resize_class;
}

OmLayer *om_resize_new_like(const OmLayer *resize, const OmMap *input, const OmMap *output)
{
  return om_resize_new(input, ((const Resize *)resize)->y, ((const Resize *)resize)->x, output);
}
