/* Models that give maps over their input: a pose as heatmaps, or a class for each cell. */
#include "vision/decode.h"

#define MAX_MAP_CLASSES 256

/* Maps that cover the whole input. */
typedef struct {
  const OmTensor *tensor;
  size_t width, height, channels;
  gboolean planar;
} Maps;

/* How far a map is from the shape of the input; rounding its sides accounts for up to 1. */
static double shape_error(const OmDecoder *decoder, int64_t height, int64_t width)
{
  return fabs((double)width * decoder->height - (double)height * decoder->width) /
         ((double)decoder->width + decoder->height);
}

static gboolean read_maps(const OmDecoder *decoder, const OmTensor *tensor, Maps *maps)
{
  const int64_t *dims = tensor->shape.dims;
  int rank = tensor->shape.rank;
  if ((rank != 3 && rank != 4) || dims[0] != 1 || om_tensor_count(tensor) == 0)
    return FALSE;
  double planar = shape_error(decoder, dims[rank - 2], dims[rank - 1]);
  double packed = rank == 4 ? shape_error(decoder, dims[1], dims[2]) : INFINITY;
  if (packed < planar || (packed == planar && decoder->recipe->image.layout == OM_IMAGE_PACKED))
    *maps = (Maps){tensor, dims[2], dims[1], dims[3], dims[3] == 1};
  else
    *maps = (Maps){tensor, dims[rank - 1], dims[rank - 2], rank == 4 ? dims[1] : 1, TRUE};
  return MIN(planar, packed) <= 1;
}

OM_DECODER(om_decode_heatmaps)
{
  Maps maps;
  if (tensors[0]->shape.rank != 4 || !read_maps(decoder, tensors[0], &maps))
    return om_decoder_misfit(decoder, tensors, n_tensors, error);
  if (!om_decoder_set_pose_classes(decoder, 1, maps.channels, error))
    return FALSE;
  size_t cells = maps.width * maps.height;
  float *tops =
      om_decoder_borrow(decoder, OM_SCRATCH_FAMILY, maps.channels * (sizeof(float) + sizeof(int32_t)));
  int32_t *peaks = (int32_t *)(tops + maps.channels);
  if (!maps.planar)
    om_decoder_best_of_planes(decoder, maps.tensor, 0, maps.channels, cells, maps.channels, tops, peaks);
  GArray *keypoints = g_array_sized_new(FALSE, FALSE, sizeof(OmKeypoint), maps.channels);
  for (size_t i = 0; i < maps.channels; i++) {
    if (maps.planar)
      peaks[i] = om_decoder_best(decoder, maps.tensor, i * cells, cells, &tops[i]);
    size_t column = peaks[i] % maps.width, row = peaks[i] / maps.width;
    OmKeypoint point = {(float)column * (float)decoder->width / (float)maps.width,
                        (float)row * (float)decoder->height / (float)maps.height,
                        isfinite(tops[i]) ? CLAMP(tops[i], 0, 1) : NAN};
    g_array_append_val(keypoints, point);
  }
  return om_decoder_emit_pose(decoder, keypoints, error);
}

static gboolean holds_class_numbers(const Maps *maps)
{
  return maps->channels == 1 && !om_type_is_float(maps->tensor->type);
}

/* The value above which a lone channel, of probabilities or of logits, says class 1. */
static float foreground_level(OmDecoder *decoder, const Maps *maps)
{
  float sum;
  size_t count = maps->width * maps->height;
  return om_are_fractions(om_decoder_read(decoder, maps->tensor, 0, count), count, 1, &sum) ? 0.5f : 0;
}

/* The classes of @count cells from @start on. */
static void classify_cells(OmDecoder *decoder, const Maps *maps, size_t start, size_t count, float level,
                           int32_t *classes)
{
  float *tops = (float *)(classes + count);
  if (maps->channels == 1) {
    const float *values = om_decoder_read(decoder, maps->tensor, start, count);
    gboolean numbers = holds_class_numbers(maps);
    for (size_t i = 0; i < count; i++)
      classes[i] = numbers ? om_class_from_float(values[i]) : values[i] > level && values[i] < INFINITY;
  } else if (maps->planar) {
    om_decoder_best_of_planes(decoder, maps->tensor, start, maps->width * maps->height, maps->channels, count,
                              tops, classes);
  } else {
    const float *values =
        om_decoder_read(decoder, maps->tensor, start * maps->channels, count * maps->channels);
    for (size_t i = 0; i < count; i++)
      classes[i] = (int32_t)decoder->kernels->best(values + i * maps->channels, maps->channels);
  }
}

static gboolean refuse_classes(const char *bound, size_t n_classes, GError **error)
{
  return om_fail(error, OM_ERROR_LIMIT, "the model has %s%zu classes, and a map holds at most %d", bound,
                 n_classes, MAX_MAP_CLASSES);
}

static gboolean set_map_classes(OmDecoder *decoder, const Maps *maps, GError **error)
{
  if (maps->channels > MAX_MAP_CLASSES)
    return refuse_classes("", maps->channels, error);
  size_t n_classes = holds_class_numbers(maps) ? 0 : MAX(maps->channels, 2);
  /* A single channel may come with just its own label. */
  GPtrArray **stated = &decoder->classes.stated;
  if (n_classes == 2 && *stated && (*stated)->len == 1) {
    g_autoptr(GPtrArray) own = *stated;
    *stated = g_ptr_array_copy(own, NULL, NULL);
    g_ptr_array_insert(*stated, 0, (gpointer)g_intern_static_string("background"));
  }
  return om_decoder_set_classes(decoder, n_classes, error);
}

OM_DECODER(om_decode_segmentation)
{
  Maps maps;
  if (!read_maps(decoder, tensors[0], &maps))
    return om_decoder_misfit(decoder, tensors, n_tensors, error);
  if (!set_map_classes(decoder, &maps, error))
    return FALSE;
  uint8_t shown[MAX_MAP_CLASSES];
  for (int i = 0; i < MAX_MAP_CLASSES; i++)
    shown[i] = om_decoder_wants(decoder, i, 1) ? i : 0;

  /* Only the cells over the picture, and none of the padding's. */
  const OmBox *view = &decoder->content;
  float cell_width = (float)decoder->width / (float)maps.width;
  float cell_height = (float)decoder->height / (float)maps.height;
  size_t left = MIN((size_t)(view->x / cell_width), maps.width - 1);
  size_t top = MIN((size_t)(view->y / cell_height), maps.height - 1);
  size_t width = CLAMP((size_t)ceilf((view->x + view->width) / cell_width), left + 1, maps.width) - left;
  size_t height = CLAMP((size_t)ceilf((view->y + view->height) / cell_height), top + 1, maps.height) - top;
  g_autoptr(OmTensor) pixels = om_tensor_new(OM_TYPE_UINT8, OM_SHAPE((int64_t)height, (int64_t)width), NULL);
  float level = maps.channels == 1 && !holds_class_numbers(&maps) ? foreground_level(decoder, &maps) : 0;
  int32_t *classes = om_decoder_borrow(decoder, OM_SCRATCH_FAMILY, width * (sizeof(int32_t) + sizeof(float)));
  uint8_t *pixel = pixels->data;
  for (size_t row = top; row < top + height; row++) {
    classify_cells(decoder, &maps, row * maps.width + left, width, level, classes);
    for (size_t i = 0; i < width; i++) {
      if (classes[i] >= MAX_MAP_CLASSES)
        return refuse_classes("at least ", (size_t)classes[i] + 1, error);
      *pixel++ = shown[MAX(classes[i], 0)];
    }
  }
  OmBox area = {(float)left * cell_width, (float)top * cell_height, (float)width * cell_width,
                (float)height * cell_height};
  om_decoder_emit_map(decoder, (OmMask){g_steal_pointer(&pixels), area});
  return TRUE;
}
