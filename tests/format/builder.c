/* What the builder writes comes back as the same network. */
#include "import/source.h"
#include "models.h"
#include "support.h"

#include <glib/gstdio.h>
#include <unistd.h>

static OmGraph *reload(OmBuilder *builder)
{
  g_autoptr(GError) error = NULL;
  g_autoptr(OmFile) file = build_file(builder);
  OmGraph *graph = om_file_import(file, NULL, &error);
  g_assert_no_error(error);
  return graph;
}

static void assert_build_fails(OmBuilder *builder, const char *words)
{
  GError *error = NULL;
  g_assert_null(om_builder_build(builder, &error));
  assert_refused(&error, words);
}

/* The result of make_net(), plus @extra. */
static void assert_net_result(OmTensor *output, OmTensor *input, float extra)
{
  g_assert_true(om_shape_equal(&output->shape, &input->shape));
  for (size_t i = 0; i < om_tensor_count(input); i++)
    g_assert_cmpfloat(((float *)output->data)[i], ==, MAX(((float *)input->data)[i] + 0.5f, 0) + extra);
}

static void assert_runs_as_net(const OmFile *file, const OmShape *shape, float extra)
{
  g_autoptr(OmTensor) input = test_random_tensor(shape);
  g_autoptr(OmTensor) output = run_on_cpu(file->bytes, &input, 1);
  assert_net_result(output, input, extra);
}

static void test_attributes(void)
{
  g_autoptr(OmGraph) graph = om_graph_new("every kind");
  OmValue *x = om_graph_add_input(graph, "a:b", OM_TYPE_STRING, &(OmShape){OM_UNKNOWN});
  OmNode *node = om_graph_add_node(graph, "a:b", "my.Op", OM_VALUES(NULL, x, NULL));
  g_autoptr(OmTensor) tensor = test_random_tensor(OM_SHAPE(2, 2));
  om_node_set_int(node, "zero", 0);
  om_node_set_float(node, "float", -1.5f);
  om_node_set_string(node, "empty", "");
  om_node_set_ints(node, "ints", OM_INTS(G_MININT64, 7));
  om_node_set_ints(node, "no ints", NULL, 0);
  om_node_set_floats(node, "no floats", NULL, 0);
  om_node_set_strings(node, "strings", (const char *[]){"", "é"}, 2);
  om_node_set_tensor(node, "tensor", tensor);
  om_graph_add_output(graph, om_node_add_output(node, "out"));
  om_graph_add_output(graph, x);
  om_graph_set_metadata(graph, "names", "a\nb");

  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  g_autoptr(OmGraph) loaded = reload(builder);
  g_assert_cmpstr(g_hash_table_lookup(loaded->metadata, "names"), ==, "a\nb");
  const OmValue *input = loaded->inputs->pdata[0];
  g_assert_cmpstr(input->name, ==, "a:b");
  g_assert_true(input->type == OM_TYPE_STRING && input->shape.rank == OM_UNKNOWN);
  g_assert_true(loaded->outputs->pdata[1] == input);
  g_assert_cmpstr(((OmValue *)loaded->outputs->pdata[0])->name, ==, "out");
  const OmNode *copy = loaded->nodes->pdata[0];
  g_assert_true(copy->op == node->op && copy->n_inputs == 3 && !copy->inputs[0] && copy->inputs[1] == input);
  g_assert_cmpuint(copy->attributes->len, ==, node->attributes->len);
  for (guint i = 0; i < node->attributes->len; i++) {
    const OmAttribute *before = node->attributes->pdata[i], *after = om_node_attribute(copy, before->name);
    g_assert_true(after && after->kind == before->kind && after->count == before->count);
  }
  g_assert_cmpfloat(om_node_get_float(copy, "float", 0), ==, -1.5f);
  g_assert_cmpint(om_node_attribute(copy, "ints")->ints[0], ==, G_MININT64);
  g_assert_cmpstr(om_node_attribute(copy, "strings")->strings[1], ==, "é");
  g_assert_cmpfloat(test_relative_error(om_node_attribute(copy, "tensor")->tensor, tensor), ==, 0);
}

static void test_every_type(void)
{
  for (OmType type = OM_TYPE_FLOAT32; type <= OM_TYPE_BFLOAT16; type++) {
    if (type == OM_TYPE_STRING)
      continue;
    g_autoptr(OmGraph) graph = om_graph_new(NULL);
    g_autoptr(OmTensor) one =
        om_tensor_new_copy(type, OM_SHAPE(1), "\1bcdefghijklmnop", om_type_size(type), NULL);
    g_autoptr(OmTensor) none = om_tensor_new(type, OM_SHAPE(0, 2), NULL);
    om_graph_add_output(graph, om_graph_add_constant(graph, "same", none));
    om_graph_add_output(graph, om_graph_add_constant(graph, "same", one));
    g_autoptr(OmBuilder) builder = om_builder_new(graph);
    g_autoptr(OmGraph) loaded = reload(builder);
    const OmTensor *empty = ((OmValue *)loaded->outputs->pdata[0])->constant;
    const OmTensor *full = ((OmValue *)loaded->outputs->pdata[1])->constant;
    g_assert_true(full->type == type && om_shape_equal(&empty->shape, &none->shape));
    g_assert_cmpmem(full->data, om_tensor_size(full), one->data, om_tensor_size(one));
  }
}

/* Three times: v = flag ? v + x : v * doubled. The branches read values from two levels up. */
static OmGraph *make_loop_with_if(void)
{
  OmGraph *graph = om_graph_new("main");
  OmValue *x = om_graph_add_input(graph, "x", OM_TYPE_FLOAT32, OM_SHAPE(2));
  OmValue *flag = om_graph_add_input(graph, "flag", OM_TYPE_BOOL, &(OmShape){0});
  OmValue *doubled = add_node(graph, NULL, "Add", OM_VALUES(x, x));
  g_autoptr(OmGraph) body = om_graph_new("same"), yes = om_graph_new("same"), no = om_graph_new("same");
  om_graph_add_input(body, "trip", OM_TYPE_INT64, &(OmShape){0});
  om_graph_add_output(body, om_graph_add_input(body, "more", OM_TYPE_BOOL, &(OmShape){0}));
  OmValue *v = om_graph_add_input(body, "v", OM_TYPE_FLOAT32, OM_SHAPE(2));
  om_graph_add_output(yes, add_node(yes, NULL, "Add", OM_VALUES(v, x)));
  om_graph_add_output(no, add_node(no, NULL, "Mul", OM_VALUES(v, doubled)));
  OmValue *chosen = add_node(body, NULL, "If", OM_VALUES(flag));
  om_node_set_graph(chosen->producer, "then_branch", yes);
  om_node_set_graph(chosen->producer, "else_branch", no);
  om_graph_add_output(body, chosen);
  g_autoptr(OmTensor) three = om_tensor_new_copy(OM_TYPE_INT64, &(OmShape){0}, &(int64_t){3}, 8, NULL);
  OmValue *result =
      add_node(graph, NULL, "Loop", OM_VALUES(om_graph_add_constant(graph, NULL, three), NULL, x));
  om_node_set_graph(result->producer, "body", body);
  om_graph_add_output(graph, result);
  return graph;
}

static void test_subgraphs(void)
{
  g_autoptr(OmGraph) graph = make_loop_with_if();
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  g_autoptr(OmFile) file = build_file(builder);
  const float expected[2][2] = {{8, 648}, {4, 12}};
  for (guint8 flag = 0; flag < 2; flag++) {
    g_autoptr(OmTensor) x = om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(2), (float[]){1, 3}, 8, NULL);
    g_autoptr(OmTensor) choice = om_tensor_new_copy(OM_TYPE_BOOL, &(OmShape){0}, &flag, 1, NULL);
    g_autoptr(OmTensor) output = run_on_cpu(file->bytes, (OmTensor *[]){x, choice}, 2);
    g_assert_cmpmem(output->data, om_tensor_size(output), expected[flag], sizeof expected[flag]);
  }
}

static void test_batch_gears(gconstpointer declared_batch)
{
  g_autoptr(OmGraph) graph = make_net(OM_SHAPE(GPOINTER_TO_INT(declared_batch), 3));
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  om_builder_set_gears(builder, OM_GEARS_BATCH, OM_INTS(4, 2), 1);
  g_autoptr(OmFile) file = build_file(builder);
  const OmModelInfo *info = om_file_get_info(file);
  g_assert_true(info->gear_kind == OM_GEARS_BATCH && info->n_inputs == 1);
  g_assert_cmpmem(info->gears, info->n_gears * sizeof(int64_t), ((int64_t[]){4, 2}), 16);
  g_assert_true(om_shape_equal(&info->inputs[0].shape, OM_SHAPE(OM_UNKNOWN, 3)) &&
                info->inputs[0].size == 48);
  g_assert_true(om_shape_equal(&info->outputs[0].shape, OM_SHAPE(OM_UNKNOWN, 3)) &&
                info->outputs[0].size == 48);
  g_assert_true(om_shape_equal(om_file_get_gear_outputs(file, 1), OM_SHAPE(2, 3)));
  assert_runs_as_net(file, OM_SHAPE(2, 3), 0);
  assert_runs_as_net(file, OM_SHAPE(4, 3), 0);

  /* Streaming runs one row at a time, whatever the gears. */
  GError *error = NULL;
  g_autoptr(OmGraph) single = om_file_import(file, OM_SHAPE(1, 3), NULL);
  g_autoptr(OmTensor) row = test_random_tensor(OM_SHAPE(1, 3)), output = evaluate(single, &row);
  assert_net_result(output, row, 0);
  g_assert_null(om_file_import(file, OM_SHAPE(3, 3), &error));
  assert_refused(&error, "no gear for inputs of [3,3]; its gears are 4, 2");
}

/* A Reshape with the batch built in, which a copy of the network at another batch would get wrong. */
static void test_gears_of_a_fixed_batch(void)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  OmValue *x = om_graph_add_input(graph, "x", OM_TYPE_FLOAT32, OM_SHAPE(1, 2, 2));
  OmValue *flat = add_node(graph, NULL, "Reshape", OM_VALUES(x, add_ints(graph, OM_INTS(1, -1))));
  OmValue *y = add_node(graph, NULL, "Softmax", OM_VALUES(flat));
  om_value_declare(y, OM_TYPE_FLOAT32, OM_SHAPE(1, 4));
  om_graph_add_output(graph, y);
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  om_builder_set_gears(builder, OM_GEARS_BATCH, OM_INTS(1, 3), 1);
  g_autoptr(OmFile) file = build_file(builder);

  g_autoptr(OmTensor) batch = test_random_tensor(OM_SHAPE(3, 2, 2)),
                      output = run_on_cpu(file->bytes, &batch, 1);
  g_assert_true(om_shape_equal(&output->shape, OM_SHAPE(3, 4)));
  for (size_t row = 0; row < 3; row++) {
    g_autoptr(OmTensor) one = om_tensor_new_view(batch, OM_SHAPE(1, 2, 2), 16 * row),
                        alone = evaluate(graph, &one);
    g_autoptr(OmTensor) together = om_tensor_new_view(output, OM_SHAPE(1, 4), 16 * row);
    g_assert_cmpfloat(test_relative_error(together, alone), <, 1e-6);
  }

  om_value_declare(y, OM_TYPE_FLOAT32, OM_SHAPE(4));
  assert_build_fails(builder, "does not start with the batch dimension");
}

static void test_size_gears(gconstpointer kind)
{
  g_autoptr(OmGraph) graph = make_net(OM_SHAPE(1, 3, OM_UNKNOWN, OM_UNKNOWN));
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  om_builder_set_gears(builder, GPOINTER_TO_INT(kind), (int64_t[]){2, 4, 6, 5}, 2, 2);
  g_autoptr(OmFile) file = build_file(builder);
  g_assert_cmpint(om_file_get_info(file)->gear_kind, ==, GPOINTER_TO_INT(kind));
  assert_runs_as_net(file, OM_SHAPE(1, 3, 2, 4), 0);
  assert_runs_as_net(file, OM_SHAPE(1, 3, 6, 5), 0);
}

static void test_submodel(void)
{
  g_autoptr(OmBuilder) builder = make_root_with_submodel();
  g_autoptr(OmFile) file = build_file(builder);
  const OmTensorInfo *input = om_file_get_info(file)->inputs;
  g_assert_true(file->summary.kind == OM_FILE_UNKNOWN_SHAPE && file->summary.n_models == 2);
  g_assert_true(om_shape_equal(&input->max, OM_SHAPE(16, 3)) && input->size == 192);
  /* Both constants are at the same offset, each in the weights of its own model. */
  assert_runs_as_net(file, OM_SHAPE(5, 3), 2);
}

static char *write_external(const char *folder, float constant)
{
  g_autoptr(OmGraph) graph = make_net(OM_SHAPE(2, 3));
  *(float *)((OmValue *)graph->values->pdata[1])->constant->data = constant;
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  char *path = g_build_filename(folder, "model.om", NULL);
  g_assert_cmpint(g_mkdir_with_parents(folder, 0700), ==, 0);
  g_assert_true(om_builder_write_external(builder, path, NULL));
  return path;
}

static char *find_weight_file(const char *folder)
{
  g_autofree char *weights = g_build_filename(folder, "weight", NULL);
  g_autoptr(GDir) listing = g_dir_open(weights, 0, NULL);
  return g_build_filename(weights, g_dir_read_name(listing), NULL);
}

static void test_external_weights(void)
{
  GError *error = NULL;
  g_autofree char *folder = scratch_path("first"), *other_folder = scratch_path("second");
  g_autofree char *path = write_external(folder, 0.5f), *weights = find_weight_file(folder);
  g_free(write_external(other_folder, 9));
  g_autofree char *other = find_weight_file(other_folder);
  g_autoptr(OmSource) source = om_source_new_from_file(path, NULL);
  g_assert_cmpuint(om_file_get_partition_size(source->file, OM_PARTITION_WEIGHTS), ==, 0);
  g_assert_null(om_source_new_from_bytes(source->bytes, NULL, &error));
  assert_refused(&error, "must be loaded with its path");

  g_assert_cmpint(g_remove(weights), ==, 0);
  g_assert_null(om_source_new_from_file(path, &error));
  assert_refused(&error, "external weights are needed, but cannot open");
  g_assert_cmpint(symlink(other, weights), ==, 0);
  g_assert_null(om_source_new_from_file(path, &error));
  assert_refused(&error, "symbolic link");
  g_assert_cmpint(g_rename(other, weights), ==, 0);
  g_autoptr(OmSource) changed = om_source_new_from_file(path, NULL);
  g_assert_false(om_source_equal(changed, source));

  /* The source that was opened first still has its own weights. */
  g_autoptr(OmGraph) graph = om_source_get_graph(source, NULL, NULL);
  g_autoptr(OmTensor) input = test_random_tensor(OM_SHAPE(2, 3)), output = evaluate(graph, &input);
  assert_net_result(output, input, 0);
}

static void test_weights_stay_in_their_folder(void)
{
  g_autofree char *secret = scratch_path("secret"), *path = scratch_path("m.om"),
                  *weights = scratch_path("weight");
  g_assert_true(g_mkdir_with_parents(weights, 0700) == 0 &&
                g_file_set_contents(secret, "12345678", -1, NULL));
  const char *names[] = {"../secret", secret, "..", "/"};
  for (size_t i = 0; i < 2 * G_N_ELEMENTS(names); i++) {
    g_autoptr(OmGraph) graph = om_graph_new(NULL);
    OmValue *constant = add_node(graph, NULL, "FileConstant", NULL, 0);
    om_node_set_string(constant->producer, i % 2 ? "location" : "file_path", names[i / 2]);
    om_value_declare(constant, OM_TYPE_UINT8, OM_SHAPE(8));
    om_graph_add_output(graph, constant);
    g_autoptr(OmBuilder) builder = om_builder_new(graph);
    om_builder_use_vendor_operators(builder);
    g_assert_true(om_builder_write(builder, path, NULL));
    GError *error = NULL;
    g_assert_null(om_source_new_from_file(path, &error));
    assert_refused(&error, "/weight/");
  }
}

static void test_tasks(void)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  OmValue *value = om_graph_add_input(graph, "x", OM_TYPE_FLOAT32, OM_SHAPE(1));
  const char *ops[] = {"Relu", "Relu", "Abs", "Neg"}, *names[] = {"own", "by type", "by default", "none"};
  for (size_t i = 0; i < G_N_ELEMENTS(ops); i++)
    value = add_node(graph, names[i], ops[i], OM_VALUES(value));
  om_graph_add_output(graph, value);
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  om_builder_set_node_task(builder, graph->nodes->pdata[0], &(OmTask){OM_TASK_CORE, "mine", .block_dim = 8});
  om_builder_set_operator_task(builder, "Relu", &(OmTask){OM_TASK_CUSTOM_CPU, "Run", "libmine.so"});
  om_builder_set_operator_task(builder, "Neg", &(OmTask){OM_TASK_NONE});
  om_builder_set_default_task(builder, &(OmTask){.stream = 2});
  assert_build_fails(builder, "needs the kernel mine");
  g_autoptr(GBytes) code = g_bytes_new("code", 4);
  om_builder_add_kernel(builder, OM_BINARY_CORE, "mine", code);
  assert_build_fails(builder, "needs the kernel Run");
  om_builder_add_kernel(builder, OM_BINARY_CPU, "by type", code);

  g_autoptr(OmFile) file = build_file(builder);
  g_autoptr(GArray) list = om_file_list_tasks(file, NULL), stored = om_file_list_binaries(file, NULL);
  const OmTaskInfo *tasks = (OmTaskInfo *)list->data;
  g_assert_cmpuint(list->len, ==, 3);
  for (guint i = 0; i < list->len; i++) {
    g_assert_cmpstr(tasks[i].node, ==, names[i]);
    g_assert_cmpstr(tasks[i].kernel, ==, ((const char *[]){"mine", "Run", "RunCpuKernel"})[i]);
  }
  g_assert_true(tasks[0].block_dim == 8 && tasks[2].stream == 2);
  const OmBinary *binaries = (OmBinary *)stored->data;
  g_assert_true(stored->len == 2 && binaries[0].kind == OM_BINARY_CORE && binaries[1].kind == OM_BINARY_CPU);
  g_assert_cmpmem(binaries[1].data, binaries[1].size, "code", 4);
}

static void test_wrong_settings(void)
{
  g_autoptr(OmGraph) graph = make_net(OM_SHAPE(2, OM_UNKNOWN));
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  om_builder_set_gears(builder, OM_GEARS_DIMS, OM_INTS(2, 2), 1);
  assert_build_fails(builder, "gears 1 and 2 are the same");
  om_builder_set_gears(builder, OM_GEARS_DIMS, OM_INTS(0), 1);
  assert_build_fails(builder, "must be from 1");
  om_builder_set_gears(builder, OM_GEARS_IMAGE_SIZE, (int64_t[]){4, 4}, 1, 2);
  assert_build_fails(builder, "one value for each unknown dimension");
  om_builder_set_gears(builder, OM_GEARS_BATCH, OM_INTS(2), 1);
  assert_build_fails(builder, "batch gears need all else fixed");
  om_builder_set_input_shape(builder, 0, OM_SHAPE(2, 5));
  assert_build_fails(builder, "first dimension is 1 or unknown");
  om_builder_set_input_shape(builder, 0, OM_SHAPE(3, 5));
  assert_build_fails(builder, "only its unknown dimensions can be set");

  g_autoptr(OmBuilder) stray = om_builder_new(graph);
  om_builder_set_range(stray, 1, OM_SHAPE(1), OM_SHAPE(2));
  assert_build_fails(stray, "an input past the model's 1");

  g_autoptr(OmGraph) borrower = om_graph_new(NULL);
  g_autoptr(OmBuilder) borrowing = om_builder_new(borrower);
  assert_build_fails(borrowing, "no outputs");
  om_graph_add_output(borrower, graph->outputs->pdata[0]);
  assert_build_fails(borrowing, "out of reach");
}

static OmGraph *nest(OmGraph *inner)
{
  OmGraph *outer = om_graph_new(NULL);
  OmValue *y = add_node(outer, NULL, "my.Holder",
                        OM_VALUES(om_graph_add_input(outer, NULL, OM_TYPE_FLOAT32, OM_SHAPE(1))));
  om_node_set_graph(y->producer, "body", inner);
  om_graph_unref(inner);
  om_value_declare(y, OM_TYPE_FLOAT32, OM_SHAPE(1));
  om_graph_add_output(outer, y);
  return outer;
}

/* What the builder accepts must load. */
static void test_limits(void)
{
  g_autoptr(OmGraph) graph = make_net(OM_SHAPE(1));
  OmNode *innermost = graph->nodes->pdata[0];
  for (int i = 0; i < 1024; i++) {
    g_autofree char *name = g_strdup_printf("a%d", i);
    om_node_set_int(innermost, name, i);
  }
  for (int level = 0; level < 32; level++)
    graph = nest(graph);
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  om_builder_set_gears(builder, OM_GEARS_BATCH, OM_INTS(1), 1);
  om_graph_unref(reload(builder));

  om_builder_set_gears(builder, OM_GEARS_BATCH, OM_INTS(4097), 1);
  assert_build_fails(builder, "from 1 to 4096, not 4097");
  om_builder_set_gears(builder, OM_GEARS_BATCH, (int64_t[129]){0}, 129, 1);
  assert_build_fails(builder, "1 to 128 gears");
  om_builder_set_gears(builder, OM_GEARS_NONE, NULL, 0, 0);
  om_node_set_int(innermost, "one more", 0);
  assert_build_fails(builder, "limit of 1024 attributes");
  graph = nest(graph);
  g_autoptr(OmBuilder) deeper = om_builder_new(graph);
  assert_build_fails(deeper, "limit of 32 levels");
}

static void test_newer_format(void)
{
  g_autoptr(OmGraph) graph = make_net(OM_SHAPE(1));
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  om_builder_set_int(builder, OM_PORTABLE_ATTRIBUTE, OM_PORTABLE_VERSION + 1);
  g_autoptr(OmFile) file = build_file(builder);
  GError *error = NULL;
  g_assert_null(om_source_new_from_bytes(file->bytes, NULL, &error));
  assert_refused(&error, "converted by a newer gst-om");
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/builder/attributes", test_attributes);
  g_test_add_func("/builder/every-type", test_every_type);
  g_test_add_func("/builder/subgraphs", test_subgraphs);
  g_test_add_data_func("/builder/gears/free-batch", GINT_TO_POINTER(OM_UNKNOWN), test_batch_gears);
  g_test_add_data_func("/builder/gears/batch-of-one", GINT_TO_POINTER(1), test_batch_gears);
  g_test_add_func("/builder/gears/batch-built-in", test_gears_of_a_fixed_batch);
  g_test_add_data_func("/builder/gears/image-size", GINT_TO_POINTER(OM_GEARS_IMAGE_SIZE), test_size_gears);
  g_test_add_data_func("/builder/gears/dims", GINT_TO_POINTER(OM_GEARS_DIMS), test_size_gears);
  g_test_add_func("/builder/submodel", test_submodel);
  g_test_add_func("/builder/external-weights", test_external_weights);
  g_test_add_func("/builder/weights-stay-in-their-folder", test_weights_stay_in_their_folder);
  g_test_add_func("/builder/tasks", test_tasks);
  g_test_add_func("/builder/wrong-settings", test_wrong_settings);
  g_test_add_func("/builder/limits", test_limits);
  g_test_add_func("/builder/newer-format", test_newer_format);
  return g_test_run();
}
