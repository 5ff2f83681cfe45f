/* What the decoders of the families work with. They all work in pixels of the network's input; only the
 * om_decoder_emit_*() calls know of the frame. */
#pragma once

#include "base/half.h"
#include "vision/decode-kernels.h"
#include "vision/recipe.h"

#include <math.h>

/* Beyond any real box or point, and small enough that areas and their products stay finite. */
#define OM_MAX_COORDINATE 1e8f

typedef struct {
  OmBox box; /* before it is turned by @angle about its centre */
  float angle, score;
  int class_id;
  guint index; /* for the family to find the rest of it by */
} OmCandidate;

typedef enum { OM_SUPPRESS_NONE, OM_SUPPRESS_UPRIGHT, OM_SUPPRESS_ROTATED } OmSuppression;

/* Memory that is kept from run to run. Each has one user at a time. */
typedef enum { OM_SCRATCH_READ, OM_SCRATCH_FAMILY, OM_SCRATCH_SUPPRESS, OM_N_SCRATCH } OmScratch;

/* The labels in use, and the classes that the caller wants. */
typedef struct {
  GPtrArray *stated; /* (nullable) */
  char *origin;      /* of @stated */
  GStrv wanted;      /* (nullable) */
  /* The rest follows from the number of classes, which only the outputs tell. */
  gboolean resolved;
  guint n_classes;
  GPtrArray *labels;  /* (nullable) */
  GByteArray *kept;   /* (nullable) by class; NULL keeps all */
  GArray *vocabulary; /* (nullable) OmClass: those that are kept, once results have needed them */
} OmClassTable;

struct OmDecoder {
  OmRecipe *recipe;
  const OmDecodeKernels *kernels;
  OmDecodeOptions options; /* without its text */
  OmClassTable classes;
  GByteArray *scratch[OM_N_SCRATCH];
  OmCandidate *candidates;
  guint n_candidates, capacity;
  GArray *scores;    /* OmClass */
  GArray *keypoints; /* OmKeypoint, from an application's decoder */
  GArray *spans;     /* guint: where those of each of its candidates end */

  /* For one run. */
  OmResults *results;
  guint parent;
  GRefString *source; /* (nullable) kept for as long as runs name the same */
  int width, height;  /* of the network's input */
  OmBox content;      /* the part of that which shows the frame */
  OmAffine to_frame;
};

gboolean om_class_table_init(OmClassTable *table, const OmSettings *settings, const OmDecodeOptions *options,
                             GError **error);
void om_class_table_clear(OmClassTable *table);
/* A decoder's first step. @n_classes is 0 if the outputs do not tell. */
gboolean om_decoder_set_classes(OmDecoder *decoder, size_t n_classes, GError **error);
/* The same for a pose model, which finds people only if it has their number of points. */
gboolean om_decoder_set_pose_classes(OmDecoder *decoder, size_t n_classes, size_t n_points, GError **error);
/* Notes in the results which classes this decoder can place in the frame. */
void om_decoder_emit_vocabulary(OmDecoder *decoder);
/* Fails if labels were stated, and too few of them. */
gboolean om_decoder_get_label(const OmDecoder *decoder, int class_id, const char **label, GError **error);

static inline gboolean om_decoder_wants(const OmDecoder *decoder, int class_id, float score)
{
  const GByteArray *kept = decoder->classes.kept;
  return score >= decoder->options.threshold && isfinite(score) && class_id >= 0 &&
         (!kept || ((guint)class_id < kept->len && kept->data[class_id]));
}

/* Fails with a message that sets the outputs beside what the family needs. */
gboolean om_decoder_misfit(const OmDecoder *decoder, OmTensor *const *tensors, guint n_tensors,
                           GError **error);

/* Its contents are undefined, and last until the next call for the same @scratch. */
void *om_decoder_borrow(OmDecoder *decoder, OmScratch scratch, size_t size);
/* Elements of any type as floats, valid until the next read. */
const float *om_decoder_read(OmDecoder *decoder, const OmTensor *tensor, size_t offset, size_t count);

static inline float om_tensor_at(const OmTensor *tensor, size_t index)
{
  if (G_LIKELY(tensor->type == OM_TYPE_FLOAT32))
    return ((const float *)tensor->data)[index];
  if (tensor->type == OM_TYPE_FLOAT16)
    return om_half_to_float(((const uint16_t *)tensor->data)[index]);
  float value;
  om_type_convert(&value, OM_TYPE_FLOAT32, (const char *)tensor->data + index * om_type_size(tensor->type),
                  tensor->type, 1);
  return value;
}

/* A tensor as a table: its last dimension across, and all the others down. */
static inline size_t om_tensor_columns(const OmTensor *tensor)
{
  return tensor->shape.rank > 0 ? tensor->shape.dims[tensor->shape.rank - 1] : 1;
}

static inline size_t om_tensor_rows(const OmTensor *tensor)
{
  return om_tensor_count(tensor) / MAX(om_tensor_columns(tensor), 1);
}

/* Returns: the place of the largest of @count elements, and that element in @value. */
int om_decoder_best(OmDecoder *decoder, const OmTensor *tensor, size_t offset, size_t count, float *value);

/* For each of @count places, the largest element among @n_planes planes that are @step apart, and its plane.
 */
void om_decoder_best_of_planes(OmDecoder *decoder, const OmTensor *tensor, size_t offset, size_t step,
                               size_t n_planes, size_t count, float *values, int32_t *planes);

/* Returns: the first row from @row on whose element in @column may reach @threshold, or else @n_rows. */
size_t om_tensor_next_row(const OmTensor *tensor, size_t n_rows, size_t row, size_t column, float threshold);

/* Whether all the finite @values lie from 0 to @whole. @sum: (out): of them, in wholes. */
gboolean om_are_fractions(const float *values, size_t count, float whole, float *sum);

/* Walks the elements from @next to @end that reach @threshold. */
#define OM_SCAN_BLOCK 2048
typedef struct {
  const OmTensor *tensor;
  size_t next, end, block;
  float threshold;
  guint n_hits, at;
  guint hits[OM_SCAN_BLOCK];
} OmScan;

void om_scan_init(OmScan *scan, const OmTensor *tensor, size_t start, size_t end, float threshold);
gboolean om_scan_refill(OmScan *scan, OmDecoder *decoder);

static inline gboolean om_scan_next(OmScan *scan, OmDecoder *decoder, size_t *index)
{
  if (scan->at == scan->n_hits && !om_scan_refill(scan, decoder))
    return FALSE;
  *index = scan->block + scan->hits[scan->at++];
  return TRUE;
}

static inline OmBox om_box_from_centre(float x, float y, float width, float height)
{
  return (OmBox){x - width / 2, y - height / 2, width, height};
}

static inline OmBox om_box_from_corners(float left, float top, float right, float bottom)
{
  return (OmBox){left, top, right - left, bottom - top};
}

static inline float om_sigmoid(float logit)
{
  return 1 / (1 + expf(-logit));
}

/* A class number that a model wrote as a float, or -1 if it is none. */
static inline int om_class_from_float(float value)
{
  return value >= 0 && value < 1e7f && value == (float)(int)value ? (int)value : -1;
}

/* Keeps @candidate if it is wanted, finite and in view. Returns: whether it was kept. */
gboolean om_decoder_offer(OmDecoder *decoder, const OmCandidate *candidate);
/* Sorts the candidates, best first, and leaves at most max_objects that no better one suppresses. */
void om_decoder_suppress(OmDecoder *decoder, OmSuppression suppression);

/* Gives an object that survived its keypoints or mask. */
typedef void (*OmCompleteFunc)(OmDecoder *decoder, const OmCandidate *candidate, OmObject *object,
                               const void *data);

/* A decoder's last step: one of these puts what it found in the results. */
gboolean om_decoder_emit_objects(OmDecoder *decoder, OmSuppression suppression, OmCompleteFunc complete,
                                 const void *data, GError **error);
/* Those given to om_decoder_add_class(). */
gboolean om_decoder_emit_classes(OmDecoder *decoder, GError **error);
/* Each of these takes over its argument. */
void om_decoder_emit_embedding(OmDecoder *decoder, OmTensor *embedding);
void om_decoder_emit_map(OmDecoder *decoder, OmMask map);
gboolean om_decoder_emit_pose(OmDecoder *decoder, GArray *keypoints, GError **error);

/* The sum of @prototypes, of @shape [1,M,H,W], by @weights, positive on the object, cut to @box. */
OmMask om_decoder_make_mask(OmDecoder *decoder, const float *prototypes, const OmShape *shape,
                            const float *weights, const OmBox *box);
/* Whether an Ultralytics output whose last dimension is @columns has a plane a field, not a row an object. */
gboolean om_yolo_is_planar(int64_t columns, int width, int height);

gboolean om_decoder_run_registered(OmDecoder *decoder, const OmOutputs *outputs, GError **error);

/* The families' decoders, which unlike an application's take tensors of any type. */
#define OM_DECODER(name)                                                                                     \
  gboolean name(OmDecoder *decoder, OmTensor *const *tensors, guint n_tensors, const OmMapping *mapping,     \
                gpointer user_data, GError **error)

OM_DECODER(om_decode_yolox);
OM_DECODER(om_decode_yolov5);
OM_DECODER(om_decode_yolov8);
OM_DECODER(om_decode_yolov8_pose);
OM_DECODER(om_decode_yolov8_seg);
OM_DECODER(om_decode_yolov8_obb);
OM_DECODER(om_decode_yunet);
OM_DECODER(om_decode_nanodet);
OM_DECODER(om_decode_fastestdet);
OM_DECODER(om_decode_ultraface);
OM_DECODER(om_decode_ssd);
OM_DECODER(om_decode_deim);
OM_DECODER(om_decode_rtdetr);
OM_DECODER(om_decode_detr);
OM_DECODER(om_decode_classes);
OM_DECODER(om_decode_attributes);
OM_DECODER(om_decode_embedding);
OM_DECODER(om_decode_heatmaps);
OM_DECODER(om_decode_segmentation);
