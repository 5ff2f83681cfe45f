#include "net.h"

#include "backend/cpu/ops/evaluate.h"
#include "backend/cpu/pool.h"
#include "support.h"

#include <math.h>
#include <string.h>

Net net_new(const OmShape *input)
{
  OmGraph *graph = om_graph_new(NULL);
  return (Net){graph, om_graph_add_input(graph, "x", OM_TYPE_FLOAT32, input)};
}

void net_clear(Net *net)
{
  om_graph_unref(net->graph);
}

OmValue *net_op(Net *net, const char *op, OmValue *const *inputs, guint n_inputs)
{
  return om_node_add_output(om_graph_add_node(net->graph, NULL, op, inputs, n_inputs), NULL);
}

OmGraph *net_specialise(Net *net)
{
  g_autoptr(GError) error = NULL;
  OmGraph *graph = om_graph_specialise(net->graph, &net->input->shape, &error);
  g_assert_no_error(error);
  return graph;
}

OmShape net_shape(Net *net, OmValue *value)
{
  om_graph_add_output(net->graph, value);
  g_autoptr(OmGraph) graph = net_specialise(net);
  const guint last = graph->outputs->len - 1;
  g_ptr_array_remove_index(net->graph->outputs, last);
  return ((OmValue *)graph->outputs->pdata[last])->shape;
}

OmValue *net_random(Net *net, const OmShape *shape, float scale, float offset)
{
  g_autoptr(OmTensor) tensor = test_random_tensor(shape);
  for (size_t i = 0; i < om_tensor_count(tensor); i++)
    ((float *)tensor->data)[i] = ((float *)tensor->data)[i] * scale + offset;
  return om_graph_add_constant(net->graph, NULL, tensor);
}

OmValue *net_random_bytes(Net *net, OmType type, const OmShape *shape)
{
  g_autoptr(OmTensor) tensor = om_tensor_new(type, shape, NULL);
  for (size_t i = 0; i < om_tensor_count(tensor); i++)
    ((uint8_t *)tensor->data)[i] = (uint8_t)pick(0, 255);
  return om_graph_add_constant(net->graph, NULL, tensor);
}

OmValue *net_scalar(Net *net, OmType type, float value)
{
  g_autoptr(OmTensor) tensor = om_tensor_new(type, &(OmShape){0}, NULL);
  om_type_convert(tensor->data, type, &value, OM_TYPE_FLOAT32, 1);
  return om_graph_add_constant(net->graph, NULL, tensor);
}

OmValue *net_ints(Net *net, const int64_t *values, size_t count)
{
  g_autoptr(OmTensor) tensor =
      om_tensor_new_copy(OM_TYPE_INT64, OM_SHAPE((int64_t)count), values, count * sizeof *values, NULL);
  return om_graph_add_constant(net->graph, NULL, tensor);
}

OmValue *with_int(OmValue *value, const char *name, int64_t number)
{
  om_node_set_int(value->producer, name, number);
  return value;
}

OmValue *with_ints(OmValue *value, const char *name, const int64_t *numbers, size_t count)
{
  om_node_set_ints(value->producer, name, numbers, count);
  return value;
}

OmValue *with_string(OmValue *value, const char *name, const char *text)
{
  om_node_set_string(value->producer, name, text);
  return value;
}

OmValue *net_conv(Net *net, OmValue *x, Conv c)
{
  const int64_t inputs = net_shape(net, x).dims[1], groups = MAX(c.groups, 1), stride = MAX(c.stride, 1),
                dilation = MAX(c.dilation, 1);
  const int64_t height = MAX(c.size, 1), width = c.size_x ? c.size_x : height;
  const int64_t fan_in = inputs / groups * height * width;
  const OmShape *filter = c.transposed ? OM_SHAPE(inputs, c.outputs / groups, height, width)
                                       : OM_SHAPE(c.outputs, inputs / groups, height, width);
  OmValue *weights = net_random(net, filter, sqrtf(3.0f / (float)fan_in), 0);
  OmValue *y =
      net_op(net, c.transposed ? "ConvTranspose" : "Conv",
             OM_VALUES(x, weights, c.no_bias ? NULL : net_random(net, OM_SHAPE(c.outputs), 0.5f, 0)));
  int64_t pads[4];
  for (int i = 0; i < 4; i++)
    pads[i] = c.same ? (i % 2 ? width : height) / 2 * dilation : c.pads[i];
  with_ints(y, "pads", pads, 4);
  with_ints(y, "strides", OM_INTS(stride, stride));
  with_ints(y, "dilations", OM_INTS(dilation, dilation));
  return with_int(y, "group", groups);
}

OmValue *net_pool(Net *net, const char *op, OmValue *x, int size, int stride, int pad)
{
  OmValue *y = with_ints(net_op(net, op, OM_VALUES(x)), "kernel_shape", OM_INTS(size, size));
  return with_ints(with_ints(y, "strides", OM_INTS(stride, stride)), "pads", OM_INTS(pad, pad, pad, pad));
}

OmValue *net_resize(Net *net, OmValue *x, const char *mode, const char *coordinates, int64_t height,
                    int64_t width)
{
  const OmShape shape = net_shape(net, x);
  OmValue *y =
      net_op(net, "Resize",
             OM_VALUES(x, NULL, NULL, net_ints(net, OM_INTS(shape.dims[0], shape.dims[1], height, width))));
  return with_string(with_string(y, "mode", mode), "coordinate_transformation_mode", coordinates);
}

OmValue *net_silu(Net *net, OmValue *x)
{
  return net_op(net, "Mul", OM_VALUES(x, net_op(net, "Sigmoid", OM_VALUES(x))));
}

OmPlan *net_plan(Net *net, OmValue *output, const OmPlanOptions *options)
{
  if (output)
    om_graph_add_output(net->graph, output);
  g_autoptr(GError) error = NULL;
  g_autoptr(OmGraph) graph = net_specialise(net);
  OmPlan *plan = om_plan_new(graph, options, &error);
  g_assert_no_error(error);
  return plan;
}

typedef struct {
  OmJob job;
  OmExecutor *executor;
  OmRow *rows;
  guint n_rows;
} Run;

static void run_job(OmJob *job)
{
  const Run *run = (const Run *)job;
  g_autoptr(GError) error = NULL;
  enum { POISONED = 256 * 1024 };
  memset(om_thread_scratch(POISONED), 0xFF, POISONED);
  om_executor_run(run->executor, run->rows, run->n_rows, NULL, NULL, &error);
  g_assert_no_error(error);
}

void plan_run(OmExecutor *executor, OmRow *rows, guint n_rows, guint threads)
{
  /* With a group held open the workers are there, asleep, when the job starts. */
  static OmJobGroup *keep_workers;
  if (!keep_workers) {
    /* An odd number, and more than many maps have rows, whatever this machine has. */
    om_pool_set_size(7);
    keep_workers = om_job_group_new(1);
  }
  OmJobGroup *group = om_job_group_new(threads);
  Run run = {{run_job}, executor, rows, n_rows};
  om_job_group_push(group, &run.job);
  om_job_group_free(group);
}

guint plan_count_layers(const OmPlan *plan, const char *kind)
{
  guint count = 0;
  for (guint i = 0; i < plan->layers->len; i++) {
    const OmLayer *layer = plan->layers->pdata[i];
    const OmNode *node = om_layer_get_node(layer);
    count += g_str_has_prefix(node && g_str_equal(node->op, "Identity") ? "copy" : layer->class->name, kind);
  }
  return count;
}

guint plan_count_rings(const OmPlan *plan)
{
  guint count = 0;
  for (guint i = 0; i < plan->buffers->len; i++)
    count += ((OmBuffer *)plan->buffers->pdata[i])->kind == OM_BUFFER_RING;
  return count;
}

OmTensor *letterboxed_picture(const OmImageFormat *image, OmRect content, int colour)
{
  OmTensor *picture =
      om_tensor_new(OM_TYPE_UINT8, OM_SHAPE(image->channels, image->height, image->width), NULL);
  for (size_t i = 0; i < om_tensor_count(picture); i++) {
    const int y = (int)(i / image->width % image->height);
    ((uint8_t *)picture->data)[i] =
        y >= content.y && y < content.y + content.height ? (uint8_t)g_test_rand_int() : colour;
  }
  return picture;
}

void run_on_poison(const OmPlan *plan, OmRow *row, guint threads)
{
  void *work = memset(g_aligned_alloc(plan->arena_size + 1, 1, 64), 0xFF, plan->arena_size);
  OmExecutor *executor = om_executor_new(plan, work);
  plan_run(executor, row, 1, threads);
  om_executor_free(executor);
  g_aligned_free(work);
}

OmPlan *net_check_within(Net *net, OmValue *output, OmPrecision precision, double tolerance)
{
  OmPlan *plan = net_plan(net, output, &(OmPlanOptions){precision});
  g_autoptr(GError) error = NULL;
  g_autoptr(OmGraph) graph = net_specialise(net);
  g_autoptr(OmTensor) input = test_random_tensor(&net->input->shape);
  const guint count = graph->outputs->len;
  g_autofree OmTensor **tensors = g_new0(OmTensor *, 3 * count);
  OmTensor **expected = tensors, **alone = tensors + count, **shared = alone + count;
  om_graph_evaluate(graph, &input, expected, &error);
  g_assert_no_error(error);

  run_on_poison(plan, &(OmRow){&input->data, .outputs = shared}, 0);
  run_on_poison(plan, &(OmRow){&input->data, .outputs = alone}, 1);
  for (guint i = 0; i < count; i++) {
    g_assert_cmpfloat(test_relative_error(alone[i], expected[i]), <=, tolerance);
    g_assert_cmpmem(shared[i]->data, om_tensor_size(shared[i]), alone[i]->data, om_tensor_size(alone[i]));
  }
  for (guint i = 0; i < 3 * count; i++)
    om_tensor_unref(tensors[i]);
  return plan;
}

OmPlan *net_check(Net *net, OmValue *output)
{
  return net_check_within(net, output, OM_PRECISION_F32, 3e-5);
}

typedef struct {
  OmIsa isa;
  GTestFunc func;
} IsaTest;

static void run_isa_test(gconstpointer data)
{
  const IsaTest *test = data;
  g_assert_true(om_isa_set(test->isa));
  om_cache_set_size(1 << 20);
  test->func();
}

void add_test_for_each_isa(const char *path, GTestFunc func)
{
  /* Kept here, since GLib does not free the data of a test that is left out. */
  static GSList *tests;
  for (OmIsa isa = OM_ISA_BASELINE; om_isa_set(isa); isa++) {
    g_autofree char *name = g_strdup_printf("%s/%s", path, om_isa_name(isa));
    tests = g_slist_prepend(tests, g_memdup2(&(IsaTest){isa, func}, sizeof(IsaTest)));
    g_test_add_data_func(name, tests->data, run_isa_test);
  }
}
