/* Lowering turns each node of a specialised graph into layers, or into nothing but a view. A node that no
 * rule takes becomes a call of its general operator, so a rule may give up at any point.
 *
 * The operator has checked the node and stated its shapes. A rule may trust those only if it reads just the
 * attributes that the operator reads, with the same defaults. */
#pragma once

#include "backend/cpu/lower/view.h"
#include "backend/cpu/plan/plan.h"

/* A view keeps a list of its channels, so it is not made for more than this. */
#define OM_MAX_VIEW_CHANNELS (1 << 16)

/* An 8-bit tensor as floats: each value less the zero point. */
typedef struct {
  const OmView *view;
  OmMap byte_offset; /* one value, which brings them into 0..255 */
} OmLevels;

/* A constant's bytes as floats, less the zero points of @zero along @axis. */
typedef struct {
  OmBuffer *buffer;
  const OmValue *zero;
  int axis;
} OmWhole;

/* The forms in which a value exists so far. */
typedef struct {
  const OmView *view;
  OmBuffer *dense;   /* row-major */
  OmBuffer *operand; /* the same for a constant, with room after it for whole vectors */
  const OmLevels *levels;
  const OmView *folded; /* by space to depth */
  OmWhole whole;
} OmPlace;

typedef struct {
  OmPlan *plan;
  OmPrecision precision;
  OmHeap *heap;
  OmPlace *places;      /* for each value */
  GHashTable *exported; /* OmView to its dense OmBuffer, since reshapes share a view */
  GHashTable *copied;   /* the data of constants; see om_lower_count_copy() */
  const OmNode *node;
  int lanes;
} OmLowering;

/* Lowers l->node, whose inputs and outputs all have known shapes and elements. */
typedef gboolean OmRule(OmLowering *l, const OmNode *node);

OmRule om_lower_reshape, om_lower_transpose, om_lower_concat, om_lower_split, om_lower_slice, om_lower_gather,
    om_lower_space_to_depth;
OmRule om_lower_activation, om_lower_binary, om_lower_batch_norm;
OmRule om_lower_conv, om_lower_conv_transpose, om_lower_matmul;
OmRule om_lower_max_pool, om_lower_average_pool, om_lower_mean, om_lower_resize;
OmRule om_lower_cast, om_lower_dequantise, om_lower_dynamic_quantise, om_lower_qlinear_conv;
void om_lower_call(OmLowering *l, const OmNode *node);

static inline OmPlace *om_place(const OmLowering *l, const OmValue *value)
{
  return &l->places[value->index];
}

/* Elements of one table or copy. A node that would need more is left to the general operators, for which a
 * lack of memory is an error and not an abort. */
#define OM_MAX_LOWERED_COPY (1 << 23)

/* Views and copies grow with their channels, which cost a model's file nothing. Once they have taken this
 * much, the rest of the graph is left to the general operators. */
static inline gboolean om_lower_has_room(const OmLowering *l)
{
  return l->heap->size < (size_t)192 << 20;
}

/* Makes @view the node's first output. Returns: whether there is one */
gboolean om_lower_give(OmLowering *l, const OmNode *node, const OmView *view);
OmLayer *om_lower_add(OmLowering *l, OmLayer *layer);
/* The node that makes @value (nullable), if it is an @op. */
const OmNode *om_value_made_by(const OmValue *value, const char *op);
/* The only element of a constant, as a float. */
gboolean om_value_get_scalar(const OmValue *value, float *scalar);
/* A constant's elements as @type, in the heap; NULL if @value is NULL, not constant or too large. */
const void *om_lower_read_constant(OmLowering *l, const OmValue *value, OmType type);
/* Notes a copy of @constant as floats. The first is in proportion to the file, and later ones take room. */
void om_lower_count_copy(OmLowering *l, const OmTensor *constant);

/* A new, packed map. */
OmMap om_lower_new_map(OmLowering *l, int images, int height, int width, int channels);
/* The same with a plane for each channel within each row. */
OmMap om_lower_new_planar_map(OmLowering *l, const OmMap *like);
OmBuffer *om_lower_constant(OmLowering *l, const float *values, size_t count);
OmBuffer *om_lower_dense(OmLowering *l, const OmValue *value);
/* Writes a view's tensor to @offset of @buffer, with these strides. */
void om_lower_export(OmLowering *l, const OmView *view, OmBuffer *buffer, ptrdiff_t offset,
                     const int64_t strides[OM_N_AXES]);
/* A float32 value of rank 4 as one piece in NCHW order, which may be planar. NULL for any other value. */
const OmView *om_lower_image(OmLowering *l, const OmValue *value);
/* A dense tensor with the given sizes, outermost first, as NHWC. */
const OmView *om_lower_dense_as_pixels(OmLowering *l, const OmValue *value, int images, int height, int width,
                                       int channels);
/* The piece as one map with its channels in order, copied if need be. */
OmMap om_lower_simple(OmLowering *l, const OmPiece *piece, int n_channels, gboolean may_be_planar);
/* Returns: (transfer full): OmStrand, packed or, if @may_be_planar, a single planar one */
GArray *om_lower_strands(OmLowering *l, const OmPiece *piece, int n_channels, gboolean may_be_planar);

/* Makes a layer that treats each channel on its own. Returns: its output */
typedef OmMap (*OmStrandFunc)(OmLowering *l, const OmStrand *strand, gconstpointer data);
/* Applies it to each map of the piece, so the channels stay where they are. */
OmPiece om_lower_each_strand(OmLowering *l, const OmPiece *piece, int n_channels, gboolean may_be_planar,
                             OmStrandFunc func, gconstpointer data);
/* The same for an image. */
const OmView *om_lower_channelwise(OmLowering *l, const OmView *image, OmStrandFunc func, gconstpointer data);

/* Applies a step whose operand, if any, is a single value. */
const OmView *om_lower_step(OmLowering *l, const OmView *view, OmLayerStep step);
const OmView *om_lower_step_by(OmLowering *l, const OmView *view, OmStepKind kind, float operand);

/* A planar map with its columns as channels, which makes it packed. */
static inline OmMap om_map_swap_axes(OmMap map)
{
  return (OmMap){map.buffer, map.offset,       map.images,     map.height,         map.channels,
                 map.width,  map.image_stride, map.row_stride, map.channel_stride, map.pixel_stride};
}

/* A convolution's or pooling's input, less any Pad of zeros just before it. */
typedef struct {
  const OmValue *input;
  OmWindow y, x;
  int y_pad_end, x_pad_end;
} OmWindowed;

gboolean om_lower_read_window(OmLowering *l, const OmNode *node, gboolean with_pad, OmWindowed *windowed);

/* The two sides of a product, which are whole numbers if the model is quantised. */
typedef struct {
  const OmValue *value;
  const OmLevels *levels; /* (nullable) stands for @value, when multiplied by @scale */
  float scale;
} OmActivations;

typedef struct {
  OmTensor *values; /* float32; the holder's reference */
  gboolean whole;
  float *scales; /* for each output channel, in the heap */
} OmWeights;

static inline void om_weights_clear(OmWeights *weights)
{
  om_tensor_unref(weights->values);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OmWeights, om_weights_clear)

/* The layers of a convolution whose strands are not filled in yet. */
OmPiece om_lower_filter(OmLowering *l, const OmConvolution *c, const OmPiece *piece, int height, int width);
OmActivations om_lower_activations(OmLowering *l, const OmValue *value);
/* @axis: that of the output channels. */
gboolean om_lower_weights(OmLowering *l, const OmValue *value, int axis, OmWeights *weights);
/* The convolution of @node, which has the attributes of Conv. @bias: (nullable) */
const OmView *om_lower_convolve(OmLowering *l, const OmNode *node, const OmWindowed *windowed,
                                const OmActivations *input, const OmWeights *weights, const float *bias);
