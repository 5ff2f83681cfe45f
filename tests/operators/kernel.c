/* The kernel interface, and what specialising promises. */
#include "backend/cpu/ops/evaluate.h"
#include "backend/cpu/ops/registry.h"

#include <string.h>

static OmValue *add(OmGraph *graph, const char *op, OmValue *const *inputs, guint n_inputs)
{
  return om_node_add_output(om_graph_add_node(graph, NULL, op, inputs, n_inputs), NULL);
}

static OmValue *add_constant(OmGraph *graph, OmType type, const OmShape *shape, const double *values)
{
  g_autoptr(OmTensor) tensor = om_tensor_new(type, shape, NULL);
  om_type_convert(tensor->data, type, values, OM_TYPE_FLOAT64, om_tensor_count(tensor));
  return om_graph_add_constant(graph, NULL, tensor);
}

#define LIST(graph, type, ...)                                                                               \
  add_constant(graph, type, OM_SHAPE(G_N_ELEMENTS(((double[]){__VA_ARGS__}))), (double[]){__VA_ARGS__})

/* For the declared shape of the graph's one input. */
static OmGraph *specialise(OmGraph *graph, OmValue *output, GError **error)
{
  om_graph_add_output(graph, output);
  return om_graph_specialise(graph, &((OmValue *)graph->inputs->pdata[0])->shape, error);
}

static void assert_ops(const OmGraph *graph, const char *expected)
{
  g_autoptr(GString) ops = g_string_new(NULL);
  for (guint i = 0; i < graph->nodes->len; i++)
    g_string_append_printf(ops, i ? " %s" : "%s", ((OmNode *)graph->nodes->pdata[i])->op);
  g_assert_cmpstr(ops->str, ==, expected);
}

static void assert_refused(OmGraph *graph, OmValue *output, OmError code, const char *message)
{
  g_autoptr(GError) error = NULL;
  g_assert_null(specialise(graph, output, &error));
  g_assert_error(error, OM_ERROR, (int)code);
  if (!strstr(error->message, message))
    g_assert_cmpstr(error->message, ==, message);
}

/* Keeps the values above its attribute, so the shape of its output depends on data. */
static void op_above(OmKernelContext *k)
{
  g_assert_cmpstr(om_kernel_op(k), ==, "test.Above");
  g_assert_cmpstr(om_kernel_user_data(k), ==, "data");
  g_assert_cmpuint(om_kernel_n_inputs(k), ==, 1);
  g_assert_cmpuint(om_kernel_n_outputs(k), ==, 1);
  g_assert_null(om_kernel_input(k, 1));
  g_assert_null(om_kernel_input(k, G_MAXUINT));
  g_assert_null(om_kernel_output(k, 1, OM_SHAPE(1)));
  g_assert_null(om_kernel_attribute(k, "absent"));
  g_assert_cmpstr(om_kernel_string(k, "absent", "default"), ==, "default");
  const OmTensor *x = om_kernel_input(k, 0);
  float limit = om_kernel_float(k, "limit", 0),
        *kept = om_kernel_workspace(k, om_tensor_count(x), sizeof *kept);
  if (!om_kernel_is_running(k)) {
    g_assert_null(kept);
    return;
  }
  g_assert_true(om_kernel_workspace(k, 1, 1) != kept);
  int64_t count = 0;
  for (size_t i = 0; i < om_tensor_count(x); i++)
    if (((float *)x->data)[i] > limit)
      kept[count++] = ((float *)x->data)[i];
  OmTensor *y = om_kernel_output(k, 0, OM_SHAPE(count));
  if (y)
    memcpy(y->data, kept, om_tensor_size(y));
}

static void test_own_operator(void)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  OmValue *above =
      add(graph, "test.Above", OM_VALUES(om_graph_add_input(graph, "x", OM_TYPE_FLOAT32, OM_SHAPE(4))));
  om_node_set_float(above->producer, "limit", 2);
  g_autoptr(OmGraph) special = specialise(graph, add(graph, "Neg", &above, 1), NULL);
  const OmValue *output = special->outputs->pdata[0];
  g_assert_cmpint(output->type, ==, OM_TYPE_FLOAT32);
  g_assert_cmpint(output->shape.rank, ==, OM_UNKNOWN);

  const float inputs[][4] = {{1, 5, 2, 3}, {0, 0, 0, 0}}, expected[] = {-5, -3};
  for (int i = 0; i < 2; i++) {
    g_autoptr(OmTensor) x = om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(4), inputs[i], sizeof inputs[i],
                                               NULL),
                        y = NULL;
    g_assert_true(om_graph_evaluate(special, &x, &y, NULL));
    g_assert_cmpmem(y->data, om_tensor_size(y), expected, i ? 0 : sizeof expected);
  }
}

static void test_signature(void)
{
  static const struct {
    OmType type;
    guint n_inputs;
    OmError code;
    const char *message;
  } cases[] = {
      {OM_TYPE_INT32, 1, OM_ERROR_UNSUPPORTED, "(test.Above): input 0 cannot be of type int32"},
      {OM_TYPE_FLOAT32, 0, OM_ERROR_INVALID, "input 0 is missing"},
      {OM_TYPE_FLOAT32, 2, OM_ERROR_INVALID, "too many inputs"},
      {OM_TYPE_FLOAT32, 1, OM_ERROR_INVALID, "limit must be a float"},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(OmGraph) graph = om_graph_new(NULL);
    OmValue *x = om_graph_add_input(graph, "x", cases[i].type, OM_SHAPE(4));
    OmValue *y = add(graph, "test.Above", (OmValue *[]){x, x}, cases[i].n_inputs);
    om_node_set_int(y->producer, "limit", 2);
    assert_refused(graph, y, cases[i].code, cases[i].message);
  }
}

static void test_bad_registration(void)
{
  const OmKernel kernels[] = {
      {"Conv", "f>f", op_above},  {"test.Above", "f>f", op_above}, {"test.A", "f>f"},
      {"test.A", "ff", op_above}, {"test.A", "x>f", op_above},     {"test.A", "f*f>f", op_above},
      {"test.A", "f>", op_above}, {"test.A", "f>A", op_above},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(kernels); i++) {
    g_autoptr(GError) error = NULL;
    g_assert_false(om_kernel_register(&kernels[i], &error));
    g_assert_error(error, OM_ERROR, OM_ERROR_SETTINGS);
  }
}

static void test_missing_operators(void)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL), branch = om_graph_new(NULL);
  OmValue *x = om_graph_add_input(graph, "x", OM_TYPE_BOOL, OM_SHAPE(1));
  om_graph_add_output(branch, add(branch, "Alpha", &x, 1));
  OmValue *y = add(graph, "If", OM_VALUES(add(graph, "Zeta", OM_VALUES(add(graph, "Zeta", &x, 1)))));
  om_node_set_graph(y->producer, "then_branch", branch);
  assert_refused(graph, y, OM_ERROR_UNSUPPORTED, "lacks the operators Alpha, Zeta:");
}

static void test_folding(void)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL), taken = om_graph_new(NULL), other = om_graph_new(NULL);
  OmValue *x = om_graph_add_input(graph, "x", OM_TYPE_FLOAT16, OM_SHAPE(2, 3));
  add(graph, "Exp", &x, 1);
  OmValue *size = add(graph, "Size", &x, 1);
  om_graph_add_output(
      taken, add(taken, "Reshape",
                 OM_VALUES(x, add(taken, "Unsqueeze", OM_VALUES(size, LIST(taken, OM_TYPE_INT64, 0))))));
  om_graph_add_output(other, add(other, "Squeeze", OM_VALUES(x, LIST(other, OM_TYPE_INT64, 7))));
  OmValue *flat =
      add(graph, "If", OM_VALUES(add(graph, "Equal", OM_VALUES(size, LIST(graph, OM_TYPE_INT64, 6)))));
  om_node_set_graph(flat->producer, "then_branch", taken);
  om_node_set_graph(flat->producer, "else_branch", other);
  OmValue *y = add(graph, "Mul",
                   OM_VALUES(add(graph, "Identity", &flat, 1), add(graph, "CastLike", OM_VALUES(size, x))));
  y->type = OM_TYPE_FLOAT16;
  g_autoptr(OmGraph) special = specialise(graph, y, NULL);
  assert_ops(special, "Cast Reshape Mul Cast");
  const OmTensor *factor = ((OmNode *)special->nodes->pdata[2])->inputs[1]->constant;
  g_assert_cmpint(factor->type, ==, OM_TYPE_FLOAT32);
  g_assert_cmpfloat(*(float *)factor->data, ==, 6);
}

static void test_convolution_form(void)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  OmValue *x = om_graph_add_input(graph, "x", OM_TYPE_FLOAT32, OM_SHAPE(1, 1, 5, 6));
  OmValue *scale = LIST(graph, OM_TYPE_FLOAT32, 0.5);
  OmValue *levels = add_constant(graph, OM_TYPE_INT8, OM_SHAPE(1, 1, 2, 3), (double[]){1, 2, 3, 4, 5, 6});
  OmValue *filters = add(graph, "DequantizeLinear", OM_VALUES(levels, scale));
  OmValue *bias = add(graph, "DequantizeLinear", OM_VALUES(LIST(graph, OM_TYPE_INT32, 4), scale));
  OmValue *y = add(graph, "Conv", OM_VALUES(x, filters, bias));
  om_node_set_string(y->producer, "auto_pad", "SAME_LOWER");
  g_autoptr(OmGraph) special = specialise(graph, y, NULL);
  assert_ops(special, "DequantizeLinear Conv");
  const OmNode *conv = special->nodes->pdata[1];
  size_t count;
  const int64_t *pads = om_node_get_ints(conv, "pads", &count), expected[] = {1, 1, 0, 1};
  g_assert_cmpmem(pads, count * sizeof *pads, expected, sizeof expected);
  g_assert_null(om_node_attribute(conv, "auto_pad"));
  g_assert_nonnull(conv->inputs[2]->constant);
}

static void test_integer_resize(void)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  om_graph_add_input(graph, "x", OM_TYPE_FLOAT32, OM_SHAPE(1));
  OmValue *y =
      add(graph, "Resize",
          OM_VALUES(LIST(graph, OM_TYPE_UINT8, 0, 0, 255, 255), NULL, LIST(graph, OM_TYPE_FLOAT32, 2)));
  om_node_set_string(y->producer, "mode", "cubic");
  g_autoptr(OmGraph) special = specialise(graph, y, NULL);
  const OmTensor *result = ((OmValue *)special->outputs->pdata[0])->constant;
  const uint8_t expected[] = {0, 0, 0, 58, 197, 255, 255, 255};
  g_assert_cmpmem(result->data, om_tensor_size(result), expected, sizeof expected);
}

/* A loop with no bound, which adds @step, from the enclosing graph, to @start while that is below @end. */
static OmValue *add_counting_loop(OmGraph *graph, OmValue *start, OmValue *step, double end)
{
  g_autoptr(OmGraph) body = om_graph_new(NULL);
  om_graph_add_input(body, "trip", OM_TYPE_INT64, &(OmShape){0});
  om_graph_add_input(body, "going", OM_TYPE_BOOL, &(OmShape){0});
  OmValue *sum =
      add(body, "Add", OM_VALUES(om_graph_add_input(body, "sum", OM_TYPE_FLOAT32, OM_SHAPE(1)), step));
  om_graph_add_output(
      body, add(body, "Less", OM_VALUES(sum, add(body, "Abs", OM_VALUES(LIST(body, OM_TYPE_FLOAT32, end))))));
  om_graph_add_output(body, sum);
  OmValue *result = add(graph, "Loop", OM_VALUES(NULL, LIST(graph, OM_TYPE_BOOL, 1), start));
  om_node_set_graph(result->producer, "body", body);
  return result;
}

static void test_loop(void)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  OmValue *x = om_graph_add_input(graph, "x", OM_TYPE_FLOAT32, OM_SHAPE(1)),
          *three = LIST(graph, OM_TYPE_FLOAT32, 3);
  g_autoptr(OmGraph) special =
      specialise(graph, add_counting_loop(graph, add_counting_loop(graph, three, three, 10), x, 20), NULL);
  assert_ops(special, "Loop");

  g_autoptr(OmTensor) step =
                          om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(1), &(float){5}, sizeof(float), NULL),
                      y = NULL;
  g_assert_true(om_graph_evaluate(special, &step, &y, NULL));
  g_assert_cmpfloat(*(float *)y->data, ==, 22);

  g_autoptr(GError) error = NULL;
  OmTensor *never = NULL;
  *(float *)step->data = 0;
  g_assert_false(om_graph_evaluate(special, &step, &never, &error));
  g_assert_error(error, OM_ERROR, OM_ERROR_LIMIT);
}

static void test_folding_limit(void)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  om_graph_add_input(graph, "x", OM_TYPE_FLOAT32, OM_SHAPE(1));
  assert_refused(graph, add(graph, "ConstantOfShape", OM_VALUES(LIST(graph, OM_TYPE_INT64, 20000, 20000))),
                 OM_ERROR_LIMIT, "limit of 512 MiB");
}

static void test_concat_without_axis(void)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  OmValue *x = om_graph_add_input(graph, "x", OM_TYPE_FLOAT32, OM_SHAPE(2, 3));
  assert_refused(graph, add(graph, "Concat", OM_VALUES(x, x)), OM_ERROR_INVALID, "it has no axis");
}

static void test_bad_index(void)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  OmValue *x = om_graph_add_input(graph, "x", OM_TYPE_INT64, OM_SHAPE(1));
  g_autoptr(OmGraph) special =
      specialise(graph, add(graph, "Gather", OM_VALUES(LIST(graph, OM_TYPE_FLOAT32, 1, 2, 3), x)), NULL);
  g_autoptr(OmTensor) index = om_tensor_new_copy(OM_TYPE_INT64, OM_SHAPE(1), &(int64_t){3}, sizeof(int64_t),
                                                 NULL),
                      y = NULL;
  g_autoptr(GError) error = NULL;
  g_assert_false(om_graph_evaluate(special, &index, &y, &error));
  g_assert_nonnull(strstr(error->message, "the index 3 is outside an axis of length 3"));
}

/* With OM_UPDATE_DOCS set, writes the list instead. */
static void test_documented_list(void)
{
  static const char marker[] = "<!-- The list below is generated: see tests/operators/kernel.c. -->\n";
  g_autofree char *page = NULL;
  g_assert_true(g_file_get_contents(DOCS_PAGE, &page, NULL, NULL));
  const char *start = strstr(page, marker) + strlen(marker), *end = strstr(start, "\n\n");
  g_autoptr(GString) fresh = g_string_new_len(page, start - page);
  g_autoptr(GPtrArray) kernels = om_kernel_list();
  for (size_t i = 0, column = 0; i < kernels->len; i++) {
    const char *op = ((const OmKernel *)kernels->pdata[i])->op;
    if (strchr(op, '.'))
      continue;
    gboolean wraps = column + strlen(op) > 116;
    g_string_append_printf(fresh, "%s%s", !column ? "" : wraps ? ",\n" : ", ", op);
    column = (wraps ? 0 : column) + strlen(op) + 2;
  }
  g_string_append(fresh, end);
  if (g_getenv("OM_UPDATE_DOCS"))
    g_assert_true(g_file_set_contents(DOCS_PAGE, fresh->str, -1, NULL));
  else if (!g_str_equal(page, fresh->str))
    g_test_fail_printf("docs/operators.md is out of date: run this test with OM_UPDATE_DOCS=1");
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_assert_true(om_kernel_register(&(OmKernel){"test.Above", "f>f", op_above, "data"}, NULL));
  g_test_add_func("/operators/kernel/own-operator", test_own_operator);
  g_test_add_func("/operators/kernel/signature", test_signature);
  g_test_add_func("/operators/kernel/bad-registration", test_bad_registration);
  g_test_add_func("/operators/kernel/missing-operators", test_missing_operators);
  g_test_add_func("/operators/kernel/documented-list", test_documented_list);
  g_test_add_func("/operators/specialise/folding", test_folding);
  g_test_add_func("/operators/specialise/folding-limit", test_folding_limit);
  g_test_add_func("/operators/specialise/convolution-form", test_convolution_form);
  g_test_add_func("/operators/specialise/integer-resize", test_integer_resize);
  g_test_add_func("/operators/specialise/concat-without-axis", test_concat_without_axis);
  g_test_add_func("/operators/run/loop", test_loop);
  g_test_add_func("/operators/run/bad-index", test_bad_index);
  return g_test_run();
}
