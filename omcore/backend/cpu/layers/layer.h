/* Layers: what a plan is made of. All but general calls compute any range of rows of one feature map, so the
 * planner is free to run them band by band, on several cores, or not at all where the rows never change. */
#pragma once

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/memory.h"
#include "backend/cpu/ops/workspace.h"

#include <om/tensor.h>

typedef struct OmLayer OmLayer;

typedef enum {
  OM_BUFFER_ARENA,
  OM_BUFFER_RING, /* holds only the latest rows, in the memory of the thread that runs its stage */
  OM_BUFFER_INPUT,
  OM_BUFFER_OUTPUT,
  OM_BUFFER_CONSTANT,
  OM_BUFFER_DYNAMIC, /* its shape depends on the data, so each run makes a tensor for it */
} OmBufferKind;

typedef struct {
  guint index;
  OmBufferKind kind;
  size_t size;
  size_t offset; /* in the arena, or among its stage's rings */
  int ring_rows;
  OmTensor *constant;
  /* Who uses it; see om_plan_count_uses(). */
  OmLayer *writer; /* the first */
  guint n_writers, n_reads;
  guint last_use; /* a layer's index */
} OmBuffer;

/* Feature maps in a buffer. The offset and strides count floats; a stride of 0 repeats. */
typedef struct {
  OmBuffer *buffer;
  ptrdiff_t offset;
  int images, height, width, channels;
  ptrdiff_t image_stride, row_stride, pixel_stride, channel_stride;
} OmMap;

/* From first up to, but not including, end. */
typedef struct {
  int first, end;
} OmRange;

/* One frame's memory. */
typedef struct {
  char **bases;       /* for each buffer */
  OmTensor **tensors; /* for each dynamic buffer */
  gpointer *states;   /* for each layer that keeps one */
  OmWorkspace *workspace;
} OmFrameMemory;

#define OM_MAX_STACK 4

/* A piece of one layer's work. */
typedef struct {
  OmFrameMemory *const *frames;
  int n_frames; /* more than one only for a layer that stacks */
  int image;
  OmRange rows, channels;
  char *rings;
  float *scratch;     /* the layer's scratch_size for each frame */
  const float *zeros; /* a row's worth */
} OmLayerTask;

typedef struct {
  OmStepKind kind;
  float a, b;
  OmMap operand; /* with no buffer for the kinds that have none */
} OmLayerStep;

#define OM_MAX_STEPS 12

typedef struct {
  const char *name;
  /* Sets whatever depends on the steps: the costs and sizes below. Nullable, as are all but one of the two
   * ways to run. */
  void (*prepare)(OmLayer *layer);
  /* Fills layer->weights, which start as zeros. */
  void (*pack)(OmLayer *layer);
  /* The input rows behind @rows, not yet clipped. Without it they are the same rows. */
  OmRange (*input_rows)(const OmLayer *layer, OmRange rows);
  void (*run)(const OmLayer *layer, const OmLayerTask *task);
  /* For a layer that runs whole, and may fail. */
  gboolean (*call)(const OmLayer *layer, OmFrameMemory *frame, GError **error);
  void (*free_state)(gpointer state);
  void (*finalize)(OmLayer *layer);
} OmLayerClass;

struct OmLayer {
  const OmLayerClass *class;
  const OmKernels *kernels;
  const char *name;
  guint index;
  GArray *inputs; /* OmMap */
  OmMap *output;  /* n_outputs of them; one but for a call */
  guint n_outputs;
  OmWindow y, x;

  /* Element-wise work on the output. */
  gboolean takes_steps;
  float *scales, *bias; /* (nullable) for each channel, applied first and for free */
  GArray *steps;        /* OmLayerStep */
  /* What the layer's own kernel does of the steps; see om_layer_absorb_steps(). */
  guint n_absorbed;
  OmFinish finish;
  const OmMap *residual;
  gboolean residual_last;

  /* A task's rows are best cut at multiples of the first; its channels can be cut at multiples of the second,
   * unless that is 0. */
  int row_granule, channel_granule;
  gboolean stacks; /* several frames in one task share its reading of the weights */
  double flop, cycles;
  size_t weights_size, scratch_size;
  size_t tables_size; /* roughly, of its own lists; known from the start */
  float *weights;
};

/* @size: of the struct that begins with the layer. The output is left for the caller to fill in. */
gpointer om_layer_new(const OmLayerClass *class, size_t size, guint n_outputs);
/* The usual layer, which has one output and takes steps. */
gpointer om_layer_new_simple(const OmLayerClass *class, size_t size, const OmMap *inputs, guint n_inputs,
                             const OmMap *output);
void om_layer_free(OmLayer *layer);

static inline OmMap *om_layer_input(const OmLayer *layer, guint index)
{
  return &g_array_index(layer->inputs, OmMap, index);
}

static inline OmLayerStep *om_layer_step(const OmLayer *layer, guint index)
{
  return &g_array_index(layer->steps, OmLayerStep, index);
}

/* Everything that a layer reads: its inputs, then its steps' operands. A map with no buffer is none. */
static inline guint om_layer_n_reads(const OmLayer *layer)
{
  return layer->inputs->len + layer->steps->len;
}

static inline OmMap *om_layer_read(const OmLayer *layer, guint index)
{
  guint n_inputs = layer->inputs->len;
  return index < n_inputs ? om_layer_input(layer, index) : &om_layer_step(layer, index - n_inputs)->operand;
}

/* The rows of read number @index that the output's @rows are computed from. */
OmRange om_layer_read_rows(const OmLayer *layer, guint index, OmRange rows);
/* An input_rows() for layer->y. */
OmRange om_layer_window_rows(const OmLayer *layer, OmRange rows);
/* Moves as many leading steps as a convolution kernel can do into layer->finish and layer->residual. */
void om_layer_absorb_steps(OmLayer *layer, gboolean with_residual);
/* Runs the layer's kernel and then the rest of its steps. */
void om_layer_run(const OmLayer *layer, const OmLayerTask *task);

/* Whether @map sees, row for row, what the only writer of its buffer writes. */
gboolean om_map_follows_rows(const OmMap *map);
gboolean om_map_equal(const OmMap *a, const OmMap *b);

static inline OmMap om_map_slice_channels(OmMap map, int first, int count)
{
  map.offset += first * map.channel_stride;
  map.channels = count;
  return map;
}

static inline float *om_task_row(const OmLayerTask *task, int frame, const OmMap *map, int y)
{
  const OmBuffer *buffer = map->buffer;
  if (buffer->kind == OM_BUFFER_RING)
    return (float *)(task->rings + buffer->offset) + map->offset + y % buffer->ring_rows * map->row_stride;
  return (float *)task->frames[frame]->bases[buffer->index] + map->offset + task->image * map->image_stride +
         y * map->row_stride;
}

/* How many of the @count rows from @y on make one evenly spaced run of pixels. */
static inline int om_map_flat_rows(const OmMap *map, int y, int count)
{
  if (count == 1 || map->row_stride != map->width * map->pixel_stride)
    return 1;
  int ring_rows = map->buffer->ring_rows;
  return ring_rows ? MIN(count, ring_rows - y % ring_rows) : count;
}

/* The input positions that @outputs outputs span. */
static inline int om_window_reach(const OmWindow *window, int outputs)
{
  return (outputs - 1) * window->stride + (window->size - 1) * window->dilation + 1;
}

static inline int om_divide_up(int value, int divisor)
{
  return (value + divisor - 1) / divisor;
}

static inline OmRange om_range_intersect(OmRange a, OmRange b)
{
  return (OmRange){MAX(a.first, b.first), MIN(a.end, b.end)};
}

static inline gboolean om_range_is_empty(OmRange range)
{
  return range.end <= range.first;
}

/* The smallest range that holds both. */
static inline OmRange om_range_join(OmRange a, OmRange b)
{
  if (om_range_is_empty(a) || om_range_is_empty(b))
    return om_range_is_empty(a) ? b : a;
  return (OmRange){MIN(a.first, b.first), MAX(a.end, b.end)};
}
