/* The YOLO lineage: one table of candidates, each a box, scores, and sometimes more. */
#include "vision/decode-grid.h"
#include "vision/decode.h"
#include "vision/geometry.h"

#include <string.h>

#define MAX_MASK_WEIGHTS 256
#define SAMPLED_CANDIDATES 400 /* the cells of stride 32 at 640x640 */

typedef enum { EXTRA_NONE, EXTRA_KEYPOINTS, EXTRA_MASK, EXTRA_ANGLE } Extra;

typedef struct {
  const OmTensor *tensor;
  size_t count, n_fields;
  size_t candidate_step, field_step;
  Extra extra;
  size_t n_extra;    /* the last so many fields */
  size_t point_size; /* 2 or 3 */
  const OmTensor *prototypes;
  const float *prototype_values; /* once there are candidates */
} Table;

static inline float field(const Table *table, size_t candidate, size_t index)
{
  return om_tensor_at(table->tensor, candidate * table->candidate_step + index * table->field_step);
}

static inline OmBox centred_box(const Table *table, size_t candidate)
{
  return om_box_from_centre(field(table, candidate, 0), field(table, candidate, 1),
                            field(table, candidate, 2), field(table, candidate, 3));
}

static Table table_of_rows(const OmTensor *tensor)
{
  return (Table){tensor, om_tensor_rows(tensor), om_tensor_columns(tensor), om_tensor_columns(tensor), 1};
}

static gboolean take_prototypes(Table *table, const OmTensor *prototypes)
{
  if (prototypes->shape.rank != 4 || prototypes->shape.dims[1] > MAX_MASK_WEIGHTS ||
      om_tensor_count(prototypes) == 0)
    return FALSE;
  table->extra = EXTRA_MASK;
  table->prototypes = prototypes;
  table->n_extra = prototypes->shape.dims[1];
  return TRUE;
}

static void complete(OmDecoder *decoder, const OmCandidate *candidate, OmObject *object, const void *data)
{
  const Table *table = data;
  size_t first = table->n_fields - table->n_extra, index = candidate->index;
  const OmBox *box = &candidate->box;
  if (table->extra == EXTRA_ANGLE) {
    object->rotated = (OmRotatedBox){box->x + box->width / 2, box->y + box->height / 2, box->width,
                                     box->height, candidate->angle};
    object->box = om_rotated_box_get_bounds(&object->rotated);
  } else if (table->extra == EXTRA_MASK) {
    float weights[MAX_MASK_WEIGHTS];
    for (size_t i = 0; i < table->n_extra; i++)
      weights[i] = field(table, index, first + i);
    object->mask =
        om_decoder_make_mask(decoder, table->prototype_values, &table->prototypes->shape, weights, box);
  } else if (table->extra == EXTRA_KEYPOINTS) {
    guint count = table->n_extra / table->point_size;
    object->keypoints = g_array_set_size(g_array_sized_new(FALSE, FALSE, sizeof(OmKeypoint), count), count);
    for (size_t i = 0, at = first; i < count; i++, at += table->point_size)
      g_array_index(object->keypoints, OmKeypoint, i) =
          (OmKeypoint){field(table, index, at), field(table, index, at + 1),
                       table->point_size == 3 ? field(table, index, at + 2) : 1};
  }
}

static gboolean emit(OmDecoder *decoder, Table *table, OmSuppression suppression, GError **error)
{
  if (table->prototypes && decoder->n_candidates > 0)
    table->prototype_values =
        om_decoder_read(decoder, table->prototypes, 0, om_tensor_count(table->prototypes));
  return om_decoder_emit_objects(decoder, suppression, complete, table, error);
}

/* Rows of box, objectness and class scores. With a @grid, the boxes are still relative to their cells. */
static gboolean decode_with_objectness(OmDecoder *decoder, Table *table, const OmGrid *grid, GError **error)
{
  size_t n_classes = table->n_fields - table->n_extra - 5;
  if (!om_decoder_set_classes(decoder, n_classes, error))
    return FALSE;
  float threshold = decoder->options.threshold;
  for (size_t i = 0; (i = om_tensor_next_row(table->tensor, table->count, i, 4, threshold)) < table->count;
       i++) {
    float objectness = field(table, i, 4), score;
    if (!(objectness >= threshold))
      continue;
    int class_id = om_decoder_best(decoder, table->tensor, i * table->n_fields + 5, n_classes, &score);
    if (!om_decoder_wants(decoder, class_id, score * objectness))
      continue;
    OmBox box = centred_box(table, i);
    if (grid) {
      /* As logarithms, both of these would be a box a hundred thousand cells wide. */
      if (box.width > 12 && box.height > 12 && isfinite(box.width + box.height))
        return om_fail(error, OM_ERROR_SETTINGS,
                       "the model gives boxes in pixels, not relative to cells; set family on ominfer to "
                       "yolox-decoded, or to yolov6");
      OmCell cell = om_grid_get_cell(grid, i);
      box = om_box_from_centre((cell.column + field(table, i, 0)) * cell.stride,
                               (cell.row + field(table, i, 1)) * cell.stride, expf(box.width) * cell.stride,
                               expf(box.height) * cell.stride);
    }
    om_decoder_offer(decoder, &(OmCandidate){box, 0, score * objectness, class_id, i});
  }
  return emit(decoder, table, OM_SUPPRESS_UPRIGHT, error);
}

OM_DECODER(om_decode_yolox)
{
  Table table = table_of_rows(tensors[0]);
  OmGrid grid;
  if (n_tensors != 1 || table.n_fields < 6 ||
      !om_grid_init(&grid, decoder->width, decoder->height, (int64_t)table.count))
    return om_decoder_misfit(decoder, tensors, n_tensors, error);
  return decode_with_objectness(decoder, &table, &grid, error);
}

/* In pixels, the box of the last cell lies near the far corner. YOLOX's is within a few cells of that one. */
static gboolean is_relative_to_cells(const Table *table)
{
  OmBox box = centred_box(table, table->count - 1);
  float reach = fmaxf(fabsf(box.x + box.width / 2), fabsf(box.y + box.height / 2));
  return reach > 0 && reach < 4 && box.width < 8 && box.height < 8;
}

OM_DECODER(om_decode_yolov5)
{
  Table table = table_of_rows(tensors[0]);
  if (n_tensors == 2)
    take_prototypes(&table, tensors[1]);
  OmGrid grid;
  int64_t count = (int64_t)table.count;
  gboolean one_a_cell = om_grid_init(&grid, decoder->width, decoder->height, count);
  gboolean on_grid =
      one_a_cell || (count % 3 == 0 && om_grid_init(&grid, decoder->width, decoder->height, count / 3));
  if (tensors[0]->shape.rank != 3 || table.n_fields < 6 + table.n_extra || !on_grid)
    return om_decoder_misfit(decoder, tensors, n_tensors, error);
  if (one_a_cell && is_relative_to_cells(&table))
    return om_fail(error, OM_ERROR_SETTINGS,
                   "the model gives boxes relative to cells, not in pixels; set family on ominfer to yolox");
  return decode_with_objectness(decoder, &table, NULL, error);
}

gboolean om_yolo_is_planar(int64_t columns, int width, int height)
{
  /* No real grid is so small, and the few fields of a row could pass for one. */
  OmGrid grid;
  return columns > 60 && om_grid_init(&grid, width, height, columns) && grid.n_levels >= 2;
}

/* A plane a field: box, class scores, extras. Scores above the threshold are few, so one pass along the
 * planes finds them faster than a walk across the planes for each candidate. */
static void offer_planes(OmDecoder *decoder, const Table *table, size_t n_classes)
{
  guint count = table->count;
  guint *winners =
      memset(om_decoder_borrow(decoder, OM_SCRATCH_FAMILY, count * sizeof(guint)), 0, count * sizeof(guint));
  OmScan scan;
  for (guint plane = 4; plane < 4 + n_classes; plane++) {
    size_t start = (size_t)plane * count, index;
    om_scan_init(&scan, table->tensor, start, start + count, decoder->options.threshold);
    while (om_scan_next(&scan, decoder, &index)) {
      guint *winner = &winners[index - start];
      if (!*winner || om_tensor_at(table->tensor, index) > field(table, index - start, *winner))
        *winner = plane;
    }
  }
  for (guint i = 0; i < count; i++) {
    if (!winners[i])
      continue;
    float angle = table->extra == EXTRA_ANGLE ? field(table, i, table->n_fields - 1) : 0;
    om_decoder_offer(decoder, &(OmCandidate){centred_box(table, i), angle, field(table, i, winners[i]),
                                             (int)winners[i] - 4, i});
  }
}

/* A row an object: corners (or, with an angle, centre and size), score, class, extras. */
static void offer_end_to_end(OmDecoder *decoder, const Table *table)
{
  for (guint i = 0; i < table->count; i++) {
    gboolean rotated = table->extra == EXTRA_ANGLE;
    OmBox box = rotated ? centred_box(table, i)
                        : om_box_from_corners(field(table, i, 0), field(table, i, 1), field(table, i, 2),
                                              field(table, i, 3));
    om_decoder_offer(decoder, &(OmCandidate){box, rotated ? field(table, i, 6) : 0, field(table, i, 4),
                                             om_class_from_float(field(table, i, 5)), i});
  }
}

/* Where nothing states the shape of the keypoints, they take all the fields that the classes leave. */
static gboolean count_keypoints(const OmDecoder *decoder, Table *table, gboolean planar)
{
  const int *shape = decoder->recipe->settings.keypoint_shape;
  const GPtrArray *labels = decoder->classes.stated;
  size_t before =
      planar ? 4 + (labels ? labels->len : (guint)MAX(decoder->recipe->settings.class_count, 1)) : 6;
  table->n_extra = shape[0] ? (size_t)shape[0] * shape[1] : table->n_fields - MIN(before, table->n_fields);
  table->point_size = shape[0] ? shape[1] : 3;
  return table->n_extra > 0 && table->n_extra % table->point_size == 0;
}

/* Whether the field at @index is outside 0 to @most in any of the last candidates, which span the input. */
static gboolean exceeds(const Table *table, size_t index, float most)
{
  for (size_t i = table->count - MIN(table->count, SAMPLED_CANDIDATES); i < table->count; i++) {
    float value = field(table, i, index);
    if (isfinite(value) && (value < 0 || value > most))
      return TRUE;
  }
  return FALSE;
}

/* The values show whether count_keypoints() guessed right, since scores stay within 1 and pixels do not. A
 * wrong count of classes is out by whole points, so it takes a score for the first x, or a y for a class. */
static gboolean has_guessed_layout(const Table *table, gboolean planar)
{
  const float most = 1.01f;
  size_t first = table->n_fields - table->n_extra;
  if (exceeds(table, first + 2, most))
    return FALSE;
  if (!planar)
    return TRUE;
  gboolean is_blank = !exceeds(table, first, 0) && !exceeds(table, table->n_fields - 3, 0);
  return is_blank || (exceeds(table, first, most) && !(first > 5 && exceeds(table, first - 2, most)));
}

static gboolean refuse_keypoints(const Table *table, GError **error)
{
  return om_fail(error, OM_ERROR_SETTINGS,
                 "the %zu values of a candidate do not divide into a box, classes and keypoints; set labels, "
                 "or keypoint-shape in the model's .modelinfo, or set family on ominfer to the model's own",
                 table->n_fields);
}

static gboolean decode_ultralytics(OmDecoder *decoder, OmTensor *const *tensors, guint n_tensors, Extra extra,
                                   GError **error)
{
  gboolean masks = extra == EXTRA_MASK;
  guint first = masks && n_tensors == 2 && tensors[0]->shape.rank == 4;
  Table table = table_of_rows(tensors[first]);
  gboolean planar = om_yolo_is_planar((int64_t)table.n_fields, decoder->width, decoder->height);
  if (planar)
    table = (Table){table.tensor, table.n_fields, table.count, 1, table.n_fields};
  table.extra = extra;
  table.n_extra = extra == EXTRA_ANGLE;
  /* Rows on a grid are YOLOv5's or YOLOX's, whose six fields for one class mean something else. */
  gboolean on_grid = !planar && table.count > 1000 &&
                     (om_yolo_is_planar((int64_t)table.count, decoder->width, decoder->height) ||
                      om_yolo_is_planar((int64_t)table.count / 3, decoder->width, decoder->height));
  if (n_tensors != 1u + masks || table.tensor->shape.rank != 3 || on_grid ||
      (masks && !take_prototypes(&table, tensors[!first])))
    return om_decoder_misfit(decoder, tensors, n_tensors, error);
  if (extra == EXTRA_KEYPOINTS && !count_keypoints(decoder, &table, planar))
    return refuse_keypoints(&table, error);
  if (planar ? table.n_fields <= 4 + table.n_extra : table.n_fields != 6 + table.n_extra)
    return om_decoder_misfit(decoder, tensors, n_tensors, error);

  size_t n_classes = planar ? table.n_fields - 4 - table.n_extra : 0;
  if (!(extra == EXTRA_KEYPOINTS
            ? om_decoder_set_pose_classes(decoder, n_classes, table.n_extra / table.point_size, error)
            : om_decoder_set_classes(decoder, n_classes, error)))
    return FALSE;
  if (planar)
    offer_planes(decoder, &table, n_classes);
  else
    offer_end_to_end(decoder, &table);
  if (extra == EXTRA_KEYPOINTS && !decoder->recipe->settings.keypoint_shape[0] &&
      !has_guessed_layout(&table, planar))
    return refuse_keypoints(&table, error);
  OmSuppression suppression = extra == EXTRA_ANGLE ? OM_SUPPRESS_ROTATED : OM_SUPPRESS_UPRIGHT;
  return emit(decoder, &table, planar ? suppression : OM_SUPPRESS_NONE, error);
}

OM_DECODER(om_decode_yolov8)
{
  return decode_ultralytics(decoder, tensors, n_tensors, n_tensors == 2 ? EXTRA_MASK : EXTRA_NONE, error);
}

OM_DECODER(om_decode_yolov8_pose)
{
  return decode_ultralytics(decoder, tensors, n_tensors, EXTRA_KEYPOINTS, error);
}

OM_DECODER(om_decode_yolov8_seg)
{
  return decode_ultralytics(decoder, tensors, n_tensors, EXTRA_MASK, error);
}

OM_DECODER(om_decode_yolov8_obb)
{
  return decode_ultralytics(decoder, tensors, n_tensors, EXTRA_ANGLE, error);
}
