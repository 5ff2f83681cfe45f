/* Real files read, written back and exported; and every file cut short or altered. */
#include "format/io-table.h"
#include "format/write.h"
#include "import/source.h"
#include "models.h"
#include "support.h"

static const char *const standard[] = {"a3c",
                                       "gemm",
                                       "landmark68",
                                       "lanenet",
                                       "minifasnet_aipp",
                                       "nanotrack_310b4_backbone255",
                                       "nanotrack_optg_backt",
                                       "nanotrack_optg_head",
                                       "nms",
                                       "vanillacnn"};
static const char *const others[] = {"kirin_conv", "kirin_softmax", "pico_destripe", "pico_nuc"};
static const char *const exportable[] = {
    "a3c", "gemm", "lanenet", "minifasnet_aipp", "nanotrack_310b4_backbone255", "vanillacnn"};

static OmFile *open_real(const char *name)
{
  g_autofree char *path = test_data_path("om/%s.om", name);
  g_autoptr(GError) error = NULL;
  OmFile *file = path ? om_file_open(path, &error) : NULL;
  g_assert_no_error(error);
  return file;
}

static void assert_same_tensors(const OmTensorInfo *a, const OmTensorInfo *b, guint count)
{
  for (guint i = 0; i < count; i++) {
    g_assert_cmpstr(a[i].name, ==, b[i].name);
    g_assert_cmpstr(a[i].format, ==, b[i].format);
    g_assert_true(a[i].type == b[i].type && om_shape_equal(&a[i].shape, &b[i].shape));
    g_assert_cmpint(a[i].size, ==, b[i].size);
  }
}

static void assert_same_ports(const OmModelInfo *a, const OmModelInfo *b)
{
  g_assert_true(a->n_inputs == b->n_inputs && a->n_outputs == b->n_outputs);
  assert_same_tensors(a->inputs, b->inputs, a->n_inputs);
  assert_same_tensors(a->outputs, b->outputs, a->n_outputs);
}

static void test_rewrite(gconstpointer name)
{
  g_autoptr(OmFile) file = open_real(name);
  if (!file)
    return;
  g_autoptr(OmBuilder) builder = om_builder_new_from_file(file, NULL);
  g_autoptr(OmFile) same = build_file(builder);
  g_assert_true(g_bytes_equal(same->bytes, file->bytes));

  om_builder_set_metadata(builder, "om.family", "raw");
  om_builder_set_soc(builder, "Ascend310P3");
  g_autoptr(GBytes) code = g_bytes_new("code", 4);
  om_builder_add_kernel(builder, OM_BINARY_CORE, "extra", code);
  g_autoptr(OmFile) changed = build_file(builder);
  g_assert_cmpstr(changed->summary.soc, ==, "Ascend310P3");
  g_assert_cmpstr(g_hash_table_lookup(changed->info->metadata, "om.family"), ==, "raw");
  assert_same_ports(changed->info, file->info);
  g_autoptr(GArray) before = om_file_list_binaries(file, NULL), after = om_file_list_binaries(changed, NULL);
  g_assert_cmpuint(after->len, ==, before->len + 1);
}

/* The vendor's own table is an independent statement of what the graph should give. */
static void test_io_table(void)
{
  guint n_tables = 0;
  for (size_t i = 0; i < G_N_ELEMENTS(standard); i++) {
    g_autoptr(OmFile) file = open_real(standard[i]);
    if (!file)
      return;
    const OmPartition *table = om_container_find(&file->container, 0, OM_PARTITION_IO_TABLE)
                                   ?: om_container_find(&file->container, 0, OM_PARTITION_FLOW);
    g_autoptr(OmModelInfo) listed =
        table ? om_io_table_read((OmCursor){table->data, table->size}, NULL) : NULL;
    if (table)
      assert_same_ports(listed, file->info);
    n_tables += table != NULL;
  }
  g_assert_cmpuint(n_tables, ==, 5);
}

static void test_kirin(void)
{
  g_autoptr(OmFile) compiled = open_real("kirin_softmax"), graph_only = open_real("kirin_conv");
  if (!compiled)
    return;
  g_autoptr(GArray) tasks = om_file_list_tasks(compiled, NULL);
  g_assert_cmpuint(tasks->len, >=, 3);
  g_assert_cmpstr(g_array_index(tasks, OmTaskInfo, 1).kernel, ==, "_ZN3cce6kernel19executor_softmax_hiEPDhj");
  const Om__TensorDesc *desc;
  const Om__OpDef *filter = om_graph_def_find(graph_only->models[0]->graph[0], "Const");
  g_autoptr(GBytes) weights = om_file_read_constant(graph_only, 0, filter, &desc, NULL);
  g_assert_cmpuint(g_bytes_get_size(weights), ==, 64 * 3 * 7 * 7 * 2);
}

static void test_cannot_run(gconstpointer name)
{
  g_autoptr(OmFile) file = open_real(name);
  if (!file)
    return;
  GError *error = NULL;
  g_assert_null(om_source_new_from_bytes(file->bytes, NULL, &error));
  assert_refused(&error, file->summary.kind == OM_FILE_KIRIN ? "for a Kirin phone" : "for HiSilicon's SVP");
}

static void assert_same_constants(const OmFile *file, const OmFile *mobile)
{
  const Om__GraphDef *before = file->models[0]->graph[0], *after = mobile->models[0]->graph[1];
  g_assert_cmpuint(after->n_op, ==, before->n_op);
  for (size_t i = 0; i < before->n_op; i++) {
    g_assert_cmpstr(after->op[i]->name, ==, before->op[i]->name);
    if (!om_op_is_constant(before->op[i]))
      continue;
    const Om__TensorDesc *desc;
    g_autoptr(GBytes) a = om_file_read_constant(file, 0, before->op[i], &desc, NULL);
    g_autoptr(GBytes) b = om_file_read_constant(mobile, 0, after->op[i], &desc, NULL);
    g_assert_true(g_bytes_get_size(a) && g_bytes_equal(a, b));
  }
}

static const OmBinary *find_binary(const GArray *binaries, const char *name)
{
  for (guint i = 0; i < binaries->len; i++)
    if (g_str_equal(g_array_index(binaries, OmBinary, i).name, name))
      return &g_array_index(binaries, OmBinary, i);
  return NULL;
}

static void assert_same_launches(const OmFile *file, const OmFile *mobile)
{
  g_autoptr(GArray) before = om_file_list_tasks(file, NULL), after = om_file_list_tasks(mobile, NULL);
  g_autoptr(GArray) stored = om_file_list_binaries(file, NULL), carried = om_file_list_binaries(mobile, NULL);
  guint n_launches = 0;
  for (const OmTaskInfo *a = (OmTaskInfo *)before->data; a < (OmTaskInfo *)before->data + before->len; a++) {
    if (!a->args_size)
      continue;
    g_assert_cmpuint(n_launches, <, after->len);
    const OmTaskInfo *b = &g_array_index(after, OmTaskInfo, n_launches++);
    g_assert_cmpstr(b->node, ==, a->node);
    g_assert_true(b->type == 0 && b->block_dim == a->block_dim);
    g_assert_cmpmem(b->args, b->args_size, a->args, a->args_size);
    const OmBinary *code = find_binary(stored, b->kernel) ?: find_binary(stored, a->node);
    const OmBinary *copy = find_binary(carried, b->kernel);
    g_assert_cmpuint(copy->size, ==, om_round_up(code->size, 256));
    g_assert_cmpmem(copy->data, code->size, code->data, code->size);
  }
  g_assert_true(n_launches > 0 && n_launches == after->len);
}

static void test_export(gconstpointer name)
{
  g_autoptr(OmFile) file = open_real(name);
  g_autofree char *path = scratch_path("model.omc");
  for (gboolean external = FALSE; file && external <= TRUE; external++) {
    g_autoptr(GError) error = NULL;
    om_file_export_mobile(file, path, OM_MOBILE_KIRIN_X90, external, &error);
    g_autoptr(OmFile) mobile = error ? NULL : om_file_open(path, &error);
    g_assert_no_error(error);
    g_assert_cmpint(mobile->summary.kind, ==, OM_FILE_KIRIN);
    g_assert_cmpint(mobile->summary.weight_size, ==, external ? 0 : file->summary.weight_size);
    assert_same_ports(mobile->info, file->info);
    assert_same_constants(file, mobile);
    assert_same_launches(file, mobile);
  }
}

static void assert_export_fails(OmBuilder *builder, const char *words)
{
  g_autoptr(OmFile) file = build_file(builder);
  g_autofree char *path = scratch_path("model.omc");
  GError *error = NULL;
  g_assert_false(om_file_export_mobile(file, path, OM_MOBILE_KIRIN_X90, TRUE, &error));
  assert_refused(&error, words);
  g_assert_false(g_file_test(path, G_FILE_TEST_EXISTS));
}

static void test_no_mobile_form(void)
{
  g_autoptr(OmGraph) graph = make_net(OM_SHAPE(1, 3));
  g_autoptr(OmBuilder) builder = om_builder_new(graph), several = make_root_with_submodel();
  assert_export_fails(several, "this file's kind is unknown-shape");
  assert_export_fails(builder, "holds no AI Core kernels");
  g_autoptr(GBytes) code = g_bytes_new("code", 4);
  om_builder_add_kernel(builder, OM_BINARY_CORE, "k", code);
  assert_export_fails(builder, "operator shift (Add) runs on the device's CPU");
  om_builder_set_default_task(builder, &(OmTask){OM_TASK_CORE, "k", .args_format = "{i_desc0}"});
  assert_export_fails(builder, "a tensor list of its is not described");
  om_builder_set_default_task(builder, &(OmTask){OM_TASK_CORE, "k"});
  g_autofree char *weights = scratch_path(OM_MOBILE_WEIGHTS);
  g_assert_true(g_file_set_contents(weights, "other", -1, NULL));
  assert_export_fails(builder, "holds another model's weights");
  ((OmValue *)graph->outputs->pdata[0])->type = OM_TYPE_BFLOAT16;
  assert_export_fails(builder, "a tensor of type bfloat16");
  om_builder_set_gears(builder, OM_GEARS_BATCH, OM_INTS(1, 2), 1);
  assert_export_fails(builder, "has gears");
}

static void assert_one_of(gconstpointer result, GError **error)
{
  g_assert_true(!result != !*error);
  g_clear_error(error);
}

/* Everything that the container's readers offer must give a result or an error. */
static void read_everything(const OmFile *file, const char *scratch)
{
  g_variant_unref(om_file_get_attributes(file));
  g_autoptr(GError) error = NULL;
  g_autoptr(GArray) tasks = om_file_list_tasks(file, &error);
  assert_one_of(tasks, &error);
  g_autoptr(GArray) binaries = om_file_list_binaries(file, &error);
  assert_one_of(binaries, &error);
  g_autoptr(OmFile) member = om_file_open_member(file, 0, &error);
  assert_one_of(member, &error);
  const Om__GraphDef *graph = file->models ? file->models[0]->graph[0] : NULL;
  for (size_t i = 0; graph && i < graph->n_op; i++) {
    const Om__TensorDesc *desc;
    g_autoptr(GBytes) constant = om_file_read_constant(file, 0, graph->op[i], &desc, &error);
    assert_one_of(constant, &error);
  }
  if (file->summary.portable_version) {
    g_autoptr(OmGraph) network = om_file_import(file, NULL, &error);
    assert_one_of(network, &error);
  }
  /* Into a missing folder: the conversion is what is tested, not the disk. */
  g_assert_false(om_file_export_mobile(file, scratch, OM_MOBILE_KIRIN_X90, FALSE, &error));
  g_assert_nonnull(error);
}

/* Weights and code make up most of a file but are never parsed, so the damage is spread by partition. */
static size_t choose_place(const OmFile *file)
{
  gsize size;
  const guint8 *start = g_bytes_get_data(file->bytes, &size);
  int choice = g_test_rand_int_range(-2, (int)file->summary.n_partitions);
  if (choice < 0)
    return g_test_rand_int_range(0, (int)(choice == -1 ? size : MIN(size, 400)));
  const OmPartition *partition = &file->summary.partitions[choice];
  if (partition->type == OM_PARTITION_WEIGHTS)
    partition = om_container_find(&file->container, partition->model, OM_PARTITION_MODEL) ?: partition;
  return partition->data - start + g_test_rand_int_range(0, (int)partition->size);
}

static void damage(const OmFile *file, guint rounds)
{
  g_autofree char *scratch = scratch_path("missing/model.omc");
  gsize size;
  const guint8 *original = g_bytes_get_data(file->bytes, &size);
  guint n_opened = 0;
  rounds *= g_test_slow() ? 20 : 1;
  for (guint round = 0; round < rounds; round++) {
    gboolean cut = round % 4 == 0;
    size_t length = cut ? choose_place(file) : size;
    guint8 *data = g_memdup2(original, length);
    for (int left = cut ? 0 : g_test_rand_int_range(1, 4); left; left--)
      data[choose_place(file)] ^=
          g_test_rand_bit() ? 1 << g_test_rand_int_range(0, 8) : g_test_rand_int_range(1, 256);
    g_autoptr(GBytes) bytes = g_bytes_new_take(data, length);
    g_autoptr(GError) error = NULL;
    g_autoptr(OmFile) damaged = om_file_new(bytes, NULL, &error);
    g_assert_true(!damaged != !error && !(cut && damaged));
    if (damaged)
      read_everything(damaged, scratch);
    n_opened += damaged != NULL;
  }
  g_assert_cmpuint(n_opened, >, 0);
}

static void test_damaged(gconstpointer name)
{
  g_autoptr(OmFile) file = open_real(name);
  if (file)
    damage(file, g_bytes_get_size(file->bytes) > 1 << 20 ? 24 : 200);
}

static void test_damaged_built(void)
{
  g_autoptr(OmGraph) graph = make_net(OM_SHAPE(1, 3, 4, 4));
  g_autoptr(OmBuilder) geared = om_builder_new(graph), several = make_root_with_submodel(),
                       lists = make_compiled_lists();
  om_builder_set_gears(geared, OM_GEARS_BATCH, OM_INTS(2, 3), 1);
  g_assert_true(
      om_builder_parse_aipp(geared, "aipp_op{aipp_mode:static input_format:1 csc_switch:true}", NULL));
  GBytes *files[6] = {
      om_builder_build(geared, NULL), om_builder_build(several, NULL), om_builder_build(lists, NULL),
      om_builder_build_nano(lists, &(OmNanoParts){.fifo_sizes = (int64_t[]){8}, .n_fifos = 1}, NULL)};
  files[4] = om_bundle_build(files + 1, 2, 0, NULL);
  g_autoptr(OmFile) compiled = build_file(lists);
  g_autofree char *path = scratch_path("model.omc");
  g_assert_true(om_file_export_mobile(compiled, path, OM_MOBILE_KIRIN_X90, FALSE, NULL));
  files[5] = om_file_read_bytes(path, NULL);
  for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
    g_autoptr(GBytes) bytes = files[i];
    g_autoptr(OmFile) file = om_file_new(bytes, NULL, NULL);
    damage(file, 2000);
  }
}

static void test_deep_message(void)
{
  g_autoptr(OmArena) arena = om_arena_new();
  /* NamedAttrs, an entry and its value are three levels. */
  Om__AttrDef *value = om_attr_new_named(arena);
  for (int depth = 1; depth <= OM_MAX_MESSAGE_DEPTH + 3; depth += 3) {
    ProtobufCBinaryData packed = om_message_pack(arena, value->named);
    GError *error = NULL;
    gpointer message =
        om_message_unpack(arena, &om__named_attrs__descriptor, packed.data, packed.len, "it", &error);
    g_assert_cmpint(message != NULL, ==, depth <= OM_MAX_MESSAGE_DEPTH);
    if (!message)
      assert_refused(&error, "it is nested past the limit of 100 levels");
    Om__AttrDef *outer = om_attr_new_named(arena);
    OM_SET(arena, outer->named, "inner", value);
    value = outer;
  }
}

/* Two bytes on the wire make an operator of some hundreds in memory. */
static void test_swelling_message(void)
{
  g_autoptr(OmArena) arena = om_arena_new();
  g_autoptr(GString) packed = g_string_new(NULL);
  while (packed->len < 4 << 20)
    om_put(packed, 2, 6 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
  GError *error = NULL;
  g_assert_null(om_message_unpack(arena, &om__graph_def__descriptor, packed->str, packed->len, "it", &error));
  assert_refused(&error, "it needs more memory");
}

/* Each level calls the next twice, so a small file stands for a billion operators. */
static void test_swelling_graph(void)
{
  g_autoptr(OmGraph) graph = make_net(OM_SHAPE(1));
  for (int level = 0; level < 30; level++) {
    OmGraph *outer = om_graph_new(NULL);
    OmValue *value = om_graph_add_input(outer, NULL, OM_TYPE_FLOAT32, OM_SHAPE(1));
    for (int call = 0; call < 2; call++) {
      value = add_node(outer, NULL, "PartitionedCall", OM_VALUES(value));
      om_node_set_graph(value->producer, "body", graph);
    }
    om_graph_add_output(outer, value);
    om_graph_unref(graph);
    graph = outer;
  }
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  g_autoptr(OmFile) file = build_file(builder);
  GError *error = NULL;
  g_assert_null(om_file_import(file, NULL, &error));
  assert_refused(&error, "past the limit of 1048576 operators");
}

static void test_oversized_container(void)
{
  for (int mobile = 0; mobile < 2; mobile++) {
    g_auto(OmContainer) container;
    om_container_init(&container, mobile ? OM_FILE_KIRIN : OM_FILE_STANDARD, "");
    om_container_add(&container, 0, OM_PARTITION_WEIGHTS, NULL, (size_t)(mobile ? 4 : 16) << 30);
    GError *error = NULL;
    g_assert_null(om_container_write(&container, &error));
    assert_refused(&error, mobile ? "limit of 4 GiB" : "limit of 16 GiB");
  }
}

static void add_each(const char *group, const char *const *names, size_t count, GTestDataFunc test)
{
  for (size_t i = 0; i < count; i++) {
    g_autofree char *path = g_strdup_printf("/files/%s/%s", group, names[i]);
    g_test_add_data_func(path, names[i], test);
  }
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  add_each("rewrite", standard, G_N_ELEMENTS(standard), test_rewrite);
  add_each("export", exportable, G_N_ELEMENTS(exportable), test_export);
  add_each("cannot-run", others, G_N_ELEMENTS(others), test_cannot_run);
  add_each("damaged", standard, G_N_ELEMENTS(standard), test_damaged);
  add_each("damaged", others, G_N_ELEMENTS(others), test_damaged);
  g_test_add_func("/files/damaged/built", test_damaged_built);
  g_test_add_func("/files/io-table", test_io_table);
  g_test_add_func("/files/kirin", test_kirin);
  g_test_add_func("/files/no-mobile-form", test_no_mobile_form);
  g_test_add_func("/files/limits/deep-message", test_deep_message);
  g_test_add_func("/files/limits/swelling-message", test_swelling_message);
  g_test_add_func("/files/limits/swelling-graph", test_swelling_graph);
  g_test_add_func("/files/limits/oversized-container", test_oversized_container);
  return g_test_run();
}
