/* What a model takes and gives, whichever format it came in. Plain data: read it from any thread. */
#pragma once

#include <om/tensor.h>

G_BEGIN_DECLS

typedef enum {
  OM_AIPP_NV12 = 1,
  OM_AIPP_XRGB = 2,
  OM_AIPP_RGB = 3,
  OM_AIPP_GREY = 4,
} OmAippFormat;

/* Image preprocessing compiled into a model. The steps apply in the order of the fields. */
typedef struct {
  gboolean dynamic; /* set at run time: only @max_source_size is meaningful */
  int64_t max_source_size;
  OmAippFormat format;
  int source_width, source_height; /* 0: the network's own size */
  gboolean swap_rb_uv;
  gboolean unused_byte_first; /* OM_AIPP_XRGB only */
  gboolean crop;
  int crop_x, crop_y, crop_width, crop_height;
  gboolean convert_colour;
  int matrix[3][3]; /* in 1/256 */
  int input_bias[3], output_bias[3];
  int mean[4];
  float min[4], scale[4]; /* (value - mean - min) * scale */
  gboolean pad;
  int pad_left, pad_right, pad_top, pad_bottom;
  float pad_value;
} OmAipp;

typedef struct {
  char *name;
  OmType type;
  const char *format; /* static text: "ND", "NCHW", "NHWC", "NC1HWC0", ... */
  OmShape shape;      /* OM_UNKNOWN where a gear or the run decides */
  int64_t size;       /* bytes to provide, for the largest gear or range; 0 if unbounded */
  OmShape min, max;   /* the range of a dynamic shape; rank 0 if the model states none */
  OmAipp *aipp;       /* (nullable) inputs only */
} OmTensorInfo;

/* Gears are the precompiled variants of a model. */
typedef enum {
  OM_GEARS_NONE,
  OM_GEARS_BATCH,      /* a gear is {batch} */
  OM_GEARS_IMAGE_SIZE, /* {height, width} */
  OM_GEARS_DIMS,       /* the unknown dimensions of all inputs, in order */
} OmGearKind;

typedef struct {
  guint n_inputs, n_outputs;
  OmTensorInfo *inputs; /* without the control inputs of gears and dynamic AIPP */
  OmTensorInfo *outputs;
  OmGearKind gear_kind;
  guint n_gears, gear_length;
  int64_t *gears;       /* @n_gears rows of @gear_length values */
  GHashTable *metadata; /* text to text: ONNX's metadata, or what a conversion stored */
} OmModelInfo;

/* Returns: (transfer full): a description with zeroed inputs and outputs and no metadata. It owns, and frees
 * with g_free(), whatever is put in its pointer fields. */
OM_API OmModelInfo *om_model_info_new(guint n_inputs, guint n_outputs) G_GNUC_WARN_UNUSED_RESULT;
/* Accepts NULL. */
OM_API void om_model_info_free(OmModelInfo *info);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmModelInfo, om_model_info_free)

G_END_DECLS
