/* Small networks with random weights, and a comparison of their plans with the plain evaluator. */
#pragma once

#include "backend/cpu/execute.h"

/* A cache in which even small maps run in bands. */
enum { TINY_CACHE = 16 * 1024 };

typedef struct {
  OmGraph *graph;
  OmValue *input;
} Net;

typedef struct {
  int outputs;
  int size, stride, dilation, groups; /* 0 means 1 */
  int size_x;                         /* 0 means the same as size */
  int pads[4];
  gboolean same; /* pads by half the window instead */
  gboolean no_bias, transposed;
} Conv;

static inline int pick(int least, int most)
{
  return g_test_rand_int_range(least, most + 1);
}

Net net_new(const OmShape *input);
void net_clear(Net *net);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Net, net_clear)

/* Appends a node and gives it one output, whose shape net_shape() finds. */
OmValue *net_op(Net *net, const char *op, OmValue *const *inputs, guint n_inputs);
#define OP(op, ...) net_op(&net, op, OM_VALUES(__VA_ARGS__))
OmShape net_shape(Net *net, OmValue *value);
OmValue *net_random(Net *net, const OmShape *shape, float scale, float offset);
OmValue *net_random_bytes(Net *net, OmType type, const OmShape *shape);
OmValue *net_scalar(Net *net, OmType type, float value);
OmValue *net_ints(Net *net, const int64_t *values, size_t count);
#define INTS(...) net_ints(&net, OM_INTS(__VA_ARGS__))
/* These set an attribute of the value's node, and return the value. */
OmValue *with_int(OmValue *value, const char *name, int64_t number);
OmValue *with_ints(OmValue *value, const char *name, const int64_t *numbers, size_t count);
OmValue *with_string(OmValue *value, const char *name, const char *text);

OmValue *net_conv(Net *net, OmValue *x, Conv conv);
OmValue *net_pool(Net *net, const char *op, OmValue *x, int size, int stride, int pad);
OmValue *net_resize(Net *net, OmValue *x, const char *mode, const char *coordinates, int64_t height,
                    int64_t width);
OmValue *net_silu(Net *net, OmValue *x);

OmGraph *net_specialise(Net *net);
/* Ends the net at @output (nullable) and plans it. */
OmPlan *net_plan(Net *net, OmValue *output, const OmPlanOptions *options);
/* Runs @rows on the worker pool, so that idle cores join in. */
void plan_run(OmExecutor *executor, OmRow *rows, guint n_rows, guint threads);
/* Runs one row in memory that is full of NaNs, so that whatever is read unwritten shows. */
void run_on_poison(const OmPlan *plan, OmRow *row, guint threads);
guint plan_count_layers(const OmPlan *plan, const char *kind);
guint plan_count_rings(const OmPlan *plan);
/* Asserts that the plan gives what the evaluator gives, alone and on all cores.
 * Returns: (transfer full): the plan */
OmPlan *net_check_within(Net *net, OmValue *output, OmPrecision precision, double tolerance);
OmPlan *net_check(Net *net, OmValue *output);

/* Planar bytes: random in the rows of @content, and @colour in the others. */
OmTensor *letterboxed_picture(const OmImageFormat *image, OmRect content, int colour);

/* Adds @func as a test for each instruction set that the processor has. It starts with a cache of 1 MiB. */
void add_test_for_each_isa(const char *path, GTestFunc func);
