/* A grown network must give the same results in a plan as in the plain evaluator. */
#include "fuzz.h"

#include "backend/cpu/execute.h"
#include "backend/cpu/ops/evaluate.h"

#include <math.h>
#include <om/builder.h>

enum { CHECKED_FRAME = 3 };

/* The largest magnitude in @tensor, or infinity if it holds a NaN. */
static float magnitude(const OmTensor *tensor)
{
  float largest = 0;
  for (const float *x = tensor->data; x < (float *)tensor->data + om_tensor_count(tensor); x++)
    largest = isnan(*x) ? INFINITY : fmaxf(largest, fabsf(*x));
  return largest;
}

/* Rounding errors go with the largest value anywhere in the network. NaN if it does not run. */
static float measure_values(const OmGraph *every_step, OmTensor *input)
{
  float largest = 1;
  OmTensor *values[2 * FUZZ_MAX_STEPS + 2];
  if (!om_graph_evaluate(every_step, &input, values, NULL))
    return NAN;
  for (guint i = 0; i < every_step->outputs->len; i++) {
    largest = fmaxf(largest, magnitude(values[i]));
    om_tensor_unref(values[i]);
  }
  return largest;
}

static void print_network(const OmGraph *graph)
{
  for (guint i = 0; i < graph->nodes->len; i++) {
    const OmNode *step = graph->nodes->pdata[i];
    g_printerr("%u = %s", step->outputs[0]->index, step->op);
    for (guint k = 0; k < step->n_inputs; k++) {
      g_autofree char *shape = step->inputs[k] ? om_shape_to_string(&step->inputs[k]->shape) : NULL;
      g_printerr(shape ? " %u%s" : " -", shape ? step->inputs[k]->index : 0, shape);
    }
    g_printerr("\n");
  }
}

static void compare(const OmGraph *graph, const OmTensor *planned, const OmTensor *expected, float tolerance)
{
  g_assert_true(om_shape_equal(&planned->shape, &expected->shape));
  for (size_t i = 0; i < om_tensor_count(expected); i++) {
    const float got = ((float *)planned->data)[i], wanted = ((float *)expected->data)[i];
    if (fabsf(got - wanted) <= tolerance)
      continue;
    print_network(graph);
    g_error("element %zu is %g in the plan and %g in the evaluator", i, got, wanted);
  }
}

/* Takes the references of @planned. @largest: from measure_values(). */
static void check_outputs(const OmGraph *graph, OmTensor *input, OmTensor **planned, float largest)
{
  OmTensor *expected[FUZZ_MAX_STEPS + 1];
  g_assert_true(om_graph_evaluate(graph, &input, expected, NULL));
  for (guint i = 0; i < graph->outputs->len; i++) {
    if (largest < 1e4f)
      compare(graph, planned[i], expected[i], 1e-3f * largest);
    om_tensor_unref(planned[i]);
    om_tensor_unref(expected[i]);
  }
}

gboolean fuzz_planner(GBytes *input)
{
  g_auto(FuzzNetwork) network = fuzz_grow(input, FALSE);
  g_autoptr(OmTensor) x = fuzz_tensor(OM_TYPE_FLOAT32, &network.input, 0);
  const float largest = measure_values(network.every_step, x);
  if (isnan(largest))
    return FALSE;
  g_autoptr(GError) error = NULL;
  /* A copy of its own, since the plan takes the weights out of it. */
  g_autoptr(OmGraph) graph = om_graph_specialise(network.graph, &network.input, NULL);
  g_autoptr(OmPlan) plan = om_plan_new(graph, &(OmPlanOptions){0}, &error);
  g_assert_no_error(error);
  OmExecutor *executor = om_executor_new(plan, NULL);
  OmTensor *planned[FUZZ_MAX_STEPS + 1] = {NULL};
  g_assert_true(om_executor_run(executor, &(OmRow){&x->data, .outputs = planned}, 1, NULL, NULL, NULL));
  om_executor_free(executor);
  check_outputs(network.specialised, x, planned, largest);
  return TRUE;
}

gboolean fuzz_frames(GBytes *input)
{
  g_auto(FuzzNetwork) network = fuzz_grow(input, TRUE);
  g_autoptr(OmTensor) x = fuzz_tensor(OM_TYPE_FLOAT32, &network.input, 0);
  const int height = (int)network.input.dims[2], width = (int)network.input.dims[3];
  const OmImageFormat format = {OM_IMAGE_PLANAR,         OM_TYPE_FLOAT32,      width, height, 3,
                                .mean = {120, 110, 100}, .std = {90, 100, 110}};
  fuzz_draw_frame(&format, OM_FIT_LETTERBOX, CHECKED_FRAME, x->data);
  const float largest = measure_values(network.every_step, x);
  if (isnan(largest))
    return FALSE;
  g_autoptr(GError) error = NULL;
  g_autoptr(OmBuilder) builder = om_builder_new(network.graph);
  g_autoptr(GBytes) file = om_builder_build(builder, &error);
  g_assert_no_error(error);
  g_autoptr(OmModel) model = om_model_load_bytes(file, &FUZZ_DEVICE, NULL, NULL, &error);
  g_assert_no_error(error);
  g_autoptr(OmStream) stream = om_stream_new(model, &(OmStreamOptions){.image = format}, NULL, &error);
  g_assert_no_error(error);

  /* Letterbox bars are recorded in the third frame, and copied in the fourth. */
  OmTensor *planned[FUZZ_MAX_STEPS + 1];
  for (guint number = 0; number <= CHECKED_FRAME; number++) {
    for (guint i = 0; number && i < network.graph->outputs->len; i++)
      om_tensor_unref(planned[i]);
    g_assert_true(fuzz_run_frame(stream, OM_FIT_LETTERBOX, number, NULL, planned, NULL));
  }
  check_outputs(network.specialised, x, planned, largest);
  return TRUE;
}
