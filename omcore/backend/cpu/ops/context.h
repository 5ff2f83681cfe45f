/* The inside of a kernel's context, and the short forms in which the built-in operators read it.
 *
 * A failure is sticky: these return harmless values after one, and om_kernel_output() then gives nothing to
 * fill. No tensor that an operator sees has more than 2^31 elements, even with its empty dimensions left out,
 * so products of dimensions cannot overflow. */
#pragma once

#include "backend/cpu/ops/workspace.h"
#include "base/tensor.h"
#include "graph/graph.h"

#include <om/kernel.h>

#define OM_MAX_ELEMENTS OM_MAX_TENSOR_BYTES

typedef struct OmRunner OmRunner;

typedef struct {
  OmType type;
  OmShape shape;      /* of unknown rank until the operator states it */
  OmTensor *tensor;   /* in a run */
  OmTensorPool *pool; /* for when the caller brings no tensor */
  size_t pooled;      /* the largest tensor from it, in bytes */
} OmKernelOutput;

struct OmKernelContext {
  const OmKernel *kernel;
  const OmNode *node;
  gboolean running;
  GError *error;
  int out_of_memory;             /* atomic: how a parallel loop fails the call */
  const OmTensor *const *inputs; /* in a run, as om_node_list_reads() */
  OmKernelOutput *outputs;
  OmWorkspace *workspace;
  guint blocks_used;
  OmRunner *subgraphs[2];
  int64_t *trips; /* counts loop trips; a loop shares it with those inside it */
};

#define IN(index) om_kernel_input(k, index)
#define REQUIRE(...) om_kernel_require(k, __VA_ARGS__)
#define OM_SCALAR(value) (&(OmTensor){OM_TYPE_FLOAT32, {0}, &(float){(float)(value)}})
#define SCRATCH(type, count) ((type *)om_kernel_workspace(k, count, sizeof(type)))

static inline gboolean om_is_integer(OmType type)
{
  return !om_type_is_float(type) && type != OM_TYPE_BOOL && type != OM_TYPE_COMPLEX64 &&
         type != OM_TYPE_COMPLEX128;
}

/* The product of the dimensions from @begin up to @end. */
static inline int64_t om_shape_span(const OmShape *shape, int begin, int end)
{
  int64_t count = 1;
  for (int i = begin; i < end; i++)
    count *= shape->dims[i];
  return count;
}

/* A shape seen as three dimensions around some of its axes. */
typedef struct {
  int64_t outer, length, inner;
} OmAround;

static inline OmAround om_shape_around(const OmShape *shape, int begin, int end)
{
  return (OmAround){om_shape_span(shape, 0, begin), om_shape_span(shape, begin, end),
                    om_shape_span(shape, end, shape->rank)};
}

/* An element of an input marked i. */
static inline int64_t om_index_at(const OmTensor *tensor, int64_t at)
{
  return tensor->type == OM_TYPE_INT64 ? ((const int64_t *)tensor->data)[at]
                                       : ((const int32_t *)tensor->data)[at];
}

/* As om_shape_count() of a known shape, but without its empty dimensions. */
int64_t om_shape_count_filled(const OmShape *shape);
/* Fails unless @shape keeps to OM_MAX_ELEMENTS and a tensor of it could be made. */
gboolean om_shape_check(OmType type, const OmShape *shape, GError **error);

/* Whether the call is sound and the inputs from @first up to @end are left out or have their data. */
gboolean om_kernel_knows(const OmKernelContext *k, guint first, guint end);
/* Unless @condition holds, fails the call as OM_ERROR_LIMIT: "@what is past the limit of @most @unit". */
gboolean om_kernel_limit(OmKernelContext *k, gboolean condition, const char *what, int most,
                         const char *unit);
/* Fails the call as OM_ERROR_UNSUPPORTED: "@what is not supported". */
void om_kernel_refuse(OmKernelContext *k, const char *what);
gboolean om_kernel_require_rank(OmKernelContext *k, guint input, int least, int most);
/* Fails with both shapes in the message unless @condition holds. */
gboolean om_kernel_require_fit(OmKernelContext *k, gboolean condition, const OmShape *a, const OmShape *b);
/* @axis counted from the front. */
int om_kernel_axis(OmKernelContext *k, int64_t axis, int rank);
/* The same for a list, in place. Returns the set of them as bits; repeats fail. */
guint om_kernel_axes(OmKernelContext *k, int64_t *axes, int count, int rank);
/* The values of a known input marked i, or of an attribute. Returns how many: 0 if it is absent. */
int om_kernel_input_ints(OmKernelContext *k, guint input, int64_t *values, int most);
int om_kernel_ints(OmKernelContext *k, const char *name, int64_t *values, int most);
/* The one value of a known input, as @type. Leaves @value alone if the input is absent or empty. */
void om_kernel_scalar(OmKernelContext *k, guint input, OmType type, void *value);
/* The position of a string attribute among @choices, which are separated by spaces and start with the
 * default. */
int om_kernel_choice(OmKernelContext *k, const char *name, const char *choices);
/* An attribute that holds the number of a type, where 0 counts as absent. */
OmType om_kernel_type(OmKernelContext *k, const char *name, OmType otherwise);
/* A tensor in the workspace. Its data is NULL unless the call is running. */
OmTensor om_kernel_scratch(OmKernelContext *k, OmType type, const OmShape *shape);
/* @tensor's elements as @type: its own memory or workspace. NULL unless the call is running. */
const void *om_kernel_convert(OmKernelContext *k, const OmTensor *tensor, OmType type);
/* Widens @shape so that @other broadcasts to it. */
gboolean om_kernel_broadcast(OmKernelContext *k, OmShape *shape, const OmShape *other);
/* Fails unless @from broadcasts to @to as it is. */
gboolean om_kernel_require_broadcast(OmKernelContext *k, const OmShape *from, const OmShape *to);
