/* The backend's choices and refusals, and what it asks of the library, as the stand-in counts it. */
#include "ascendcl.h"
#include "rig.h"
#include "support.h"

#include <om/builder.h>
#include <string.h>

#define ACL(function) ((typeof(function) *)rig_symbol(#function))

static void run_frames(OmStream *stream, guint count, double tolerance)
{
  OmImageFormat image = rig_image();
  g_autoptr(GError) error = NULL;
  for (guint i = 0; i < count; i++)
    g_assert_true(rig_push(stream, i, NULL));
  for (guint i = 0; i < count; i++) {
    rig_pull(stream, &image, i, tolerance, &error);
    g_assert_no_error(error);
  }
}

static char *write_for_cpu(void)
{
  g_autofree char *onnx = rig_write_network(1, FALSE);
  g_autoptr(OmGraph) graph = om_graph_load(onnx, NULL);
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  char *path = rig_path("portable.om");
  g_assert_true(om_builder_write(builder, path, NULL));
  return path;
}

/* @warning: (nullable) */
static void assert_auto(const char *path, const char *device, const char *warning)
{
  g_autoptr(GError) error = NULL;
  g_autofree char *said = NULL;
  g_autoptr(OmModel) model = om_model_load(path, NULL, &said, NULL, &error);
  g_assert_no_error(error);
  g_assert_cmpstr(om_model_get_device(model), ==, device);
  if (!warning || !said || !strstr(said, warning))
    g_assert_cmpstr(said, ==, warning);
}

static void test_auto(void)
{
  rig_reset("");
  g_autofree char *compiled = rig_geared_model();
  g_autofree char *onnx = rig_write_network(0, FALSE);
  g_autofree char *portable = write_for_cpu();
  assert_auto(compiled, "ascend:0", NULL);
  assert_auto(onnx, "ascend:0", NULL);
  assert_auto(portable, "cpu",
              "converted for the CPU; for the NPU, convert its ONNX source with --soc Ascend310P3");
  rig_reset("soc=Ascend310B4");
  assert_auto(compiled, "cpu", "compiled for Ascend310P3 but this chip is Ascend310B4");
  rig_reset("devices=0");
  assert_auto(compiled, "cpu", "AscendCL sees no NPU");

  rig_reset("");
  g_autofree char *search_path = g_strdup(g_getenv("PATH"));
  g_setenv("PATH", "/nonexistent", TRUE);
  assert_auto(onnx, "cpu", "atc, was not found");
  g_setenv("PATH", search_path, TRUE);
  g_assert_cmpuint(rig_counts().objects, ==, 0);
}

static void test_auto_reports_breakage(void)
{
  rig_reset("fault=aclInit,code=507008");
  g_autoptr(GError) error = NULL;
  g_autofree char *compiled = rig_geared_model();
  g_autofree char *portable = write_for_cpu();
  g_assert_null(rig_load(compiled, "auto", 0, &error));
  rig_assert_says(&error, "aclInit failed with ACL_ERROR_RT_SOC_VERSION (507008)");
  assert_auto(portable, "cpu", "ACL_ERROR_RT_SOC_VERSION");
  g_autoptr(OmModel) model = rig_load(compiled, "cpu", 0, NULL);
  g_assert_nonnull(model);
}

static void test_refusals(void)
{
  rig_reset("devices=2");
  g_autoptr(GError) error = NULL;
  g_autofree char *onnx = rig_write_network(0, FALSE);
  g_autofree char *path = rig_compile(onnx, (OmCompileOptions){.soc = "Ascend310B4"});
  g_assert_null(rig_load(path, "ascend:0", 0, &error));
  rig_assert_says(
      &error,
      "compiled for Ascend310B4 but this chip is Ascend310P3, so convert it again with --soc Ascend310P3");
  g_assert_null(rig_load(path, "ascend:0,2", 0, &error));
  rig_assert_says(&error, "there is no device ascend:2, as AscendCL sees 2");
  g_assert_null(rig_load(path, "ascend:1,1", 0, &error));
  rig_assert_says(&error, "ascend:1,1");
  g_assert_null(rig_load(path, "ascend:0", 17, &error));
  rig_assert_says(&error, "the limit is 16");

  g_autofree char *portable = write_for_cpu();
  rig_set("fault=aclmdlLoadFromMem,code=500002");
  g_assert_null(rig_load(portable, "ascend:0", 0, &error));
  rig_assert_says(&error, "converted for the CPU and holds no NPU code");
  g_assert_cmpuint(rig_counts().objects, ==, 0);
}

static void test_size_without_gear(void)
{
  rig_reset("");
  g_autoptr(GError) error = NULL;
  g_autofree char *onnx = rig_write_network(0, TRUE);
  const char *arguments[] = {"--input_shape=image:1,3,-1,-1;offset:1,4,1,1", "--dynamic_image_size=8,8;48,64",
                             NULL};
  g_autofree char *path = rig_compile(onnx, (OmCompileOptions){.arguments = arguments});
  g_autoptr(OmModel) model = rig_load(path, "ascend:0", 1, NULL);
  OmImageFormat image = rig_image();
  g_assert_null(rig_stream(model, &image, &error));
  rig_assert_says(&error, "48,64");
}

static void test_file_for_cpu_runs_on_stand_in(void)
{
  rig_reset("");
  g_autofree char *path = write_for_cpu();
  OmImageFormat image = rig_image();
  g_autoptr(OmModel) model = rig_load(path, "ascend", 1, NULL);
  g_autoptr(OmStream) stream = rig_stream(model, &image, NULL);
  guint64 runs = rig_counts().devices[0].runs;
  run_frames(stream, 3, RIG_EXACT);
  g_assert_cmpuint(rig_counts().devices[0].runs, ==, runs + 3);
}

static void test_outputs_reordered(void)
{
  rig_reset("soc=Ascend310P1");
  g_setenv("FAKE_ATC_REORDER", "1", TRUE);
  g_autofree char *onnx = rig_write_network(0, FALSE);
  OmImageFormat image = rig_image();
  g_autoptr(OmModel) model = rig_load(onnx, "ascend:0", 1, NULL);
  g_autoptr(OmStream) stream = rig_stream(model, &image, NULL);
  g_unsetenv("FAKE_ATC_REORDER");
  run_frames(stream, 7, RIG_WITH_AIPP);
}

static void test_range_bounds_batch(void)
{
  rig_reset("");
  g_autoptr(GError) error = NULL;
  g_autofree char *onnx = rig_write_network(0, TRUE);
  g_autofree char *path = rig_path("range.om");
  g_autoptr(OmGraph) graph = om_graph_load(onnx, NULL);
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  om_builder_set_range(builder, 0, OM_SHAPE(2, 3, 8, 8), OM_SHAPE(3, 3, 256, 256));
  g_assert_true(om_builder_write(builder, path, NULL));
  OmImageFormat image = rig_image();
  g_autoptr(OmModel) model = rig_load(path, "ascend:0", 1, NULL);
  g_autoptr(OmStream) stream = rig_stream(model, &image, &error);
  g_assert_no_error(error);
  run_frames(stream, 7, RIG_EXACT);
  g_assert_cmpuint(rig_counts().devices[0].rows, ==, 2 * rig_counts().devices[0].runs);
  image.width = 4;
  g_assert_null(rig_stream(model, &image, &error));
  g_assert_error(error, OM_ERROR, OM_ERROR_SETTINGS);
}

static void test_external_weights(void)
{
  rig_reset("");
  g_autoptr(GError) error = NULL;
  g_autofree char *onnx = rig_write_network(1, FALSE);
  g_autofree char *path = rig_path("external.om");
  g_autoptr(OmGraph) graph = om_graph_load(onnx, NULL);
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  g_assert_true(om_builder_write_external(builder, path, NULL));
  OmImageFormat image = rig_image();
  g_autoptr(OmModel) model = rig_load(path, "ascend:0", 0, NULL);
  /* Another file may be at that path by now, so it is not read again. */
  rig_set("fault=aclmdlLoadFromFile");
  g_autoptr(OmStream) stream = rig_stream(model, &image, &error);
  g_assert_no_error(error);
  run_frames(stream, 2, RIG_EXACT);
  g_assert_null(rig_counts().faulted);
}

/* The library would open that path as it stands, whatever lies in the folder of weights. */
static void test_weights_named_by_path(void)
{
  rig_reset("");
  g_autofree char *path = rig_path("by-path.om"), *outside = rig_path("outside"),
                  *folder = rig_path("weight"), *decoy = rig_path("weight/outside");
  g_assert_true(g_mkdir_with_parents(folder, 0700) == 0 && g_file_set_contents(decoy, "1234", -1, NULL));
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  OmNode *node = om_graph_add_node(graph, NULL, "FileConstant", NULL, 0);
  OmValue *constant = om_node_add_output(node, NULL);
  om_node_set_string(node, "file_path", outside);
  om_value_declare(constant, OM_TYPE_UINT8, OM_SHAPE(4));
  om_graph_add_output(graph, constant);
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  om_builder_use_vendor_operators(builder);
  g_assert_true(om_builder_write(builder, path, NULL));
  g_autoptr(GError) error = NULL;
  g_assert_null(rig_load(path, "ascend:0", 0, &error));
  g_assert_nonnull(strstr(error->message, "names its file by a path"));
}

/* The stand-in's AIPP and the CPU engine's are written apart. They differ only in rounding to float16. */
static void test_aipp_agrees_with_cpu(void)
{
  const OmAipp common = {.source_width = 40,
                         .source_height = 20,
                         .crop = TRUE,
                         6,
                         2,
                         28,
                         14,
                         .matrix = {{298, 0, 409}, {298, -100, -208}, {298, 516, 0}},
                         {16, 128, 128},
                         {0, 9, 7},
                         {100, 110, 120},
                         {0.5f, 0.25f},
                         {0.02f, 0.01f, 0.03f},
                         TRUE,
                         3,
                         1,
                         0,
                         2,
                         0.5f};
  g_autofree char *onnx = rig_write_network(1, FALSE);
  g_autoptr(OmGraph) graph = om_graph_load(onnx, NULL);
  for (int variant = 0; variant < 3 * 8; variant++) {
    OmAipp aipp = common;
    aipp.format = OM_AIPP_NV12 + variant / 8;
    aipp.swap_rb_uv = variant & 1;
    aipp.convert_colour = variant >> 1 & 1;
    aipp.unused_byte_first = variant >> 2 & 1;
    g_autoptr(GError) error = NULL;
    g_autoptr(OmBuilder) builder = om_builder_new(graph);
    om_builder_set_aipp(builder, 0, &aipp);
    g_autoptr(GBytes) file = om_builder_build(builder, &error);
    g_assert_no_error(error);
    rig_reset("");
    g_autoptr(OmModel) npu = om_model_load_bytes(file, &(OmDeviceOptions){"ascend:0"}, NULL, NULL, NULL);
    g_autoptr(OmModel) cpu = om_model_load_bytes(file, &(OmDeviceOptions){"cpu"}, NULL, NULL, NULL);
    g_autoptr(OmTensor) pixels = om_tensor_new(OM_TYPE_UINT8, &om_model_get_info(npu)->inputs[0].shape, NULL);
    g_autoptr(OmTensor) offset = test_random_tensor(OM_SHAPE(1, 4, 1, 1));
    for (size_t i = 0; i < om_tensor_count(pixels); i++)
      ((guint8 *)pixels->data)[i] = g_test_rand_int();
    g_autoptr(GPtrArray) expected = om_model_run(cpu, (OmTensor *[]){pixels, offset}, 2, NULL, NULL);
    g_autoptr(GPtrArray) actual = om_model_run(npu, (OmTensor *[]){pixels, offset}, 2, NULL, &error);
    g_assert_no_error(error);
    g_assert_cmpfloat(test_relative_error(actual->pdata[0], expected->pdata[0]), <, 0x1p-10);
  }
}

static void test_steady_state(gconstpointer machine)
{
  rig_reset(machine);
  g_autofree char *path = rig_geared_model();
  OmImageFormat image = rig_image();
  g_autoptr(OmModel) model = rig_load(path, "ascend:0", 3, NULL);
  g_autoptr(OmStream) stream = rig_stream(model, &image, NULL);
  g_assert_cmpuint(rig_counts().models, ==, 3);
  /* One frame at a time needs no more batches than there are by now. */
  run_frames(stream, 16, RIG_WITH_AIPP);
  FakeAclCounts before = rig_counts();
  for (int i = 0; i < 30; i++)
    run_frames(stream, 1, RIG_WITH_AIPP);
  FakeAclCounts after = rig_counts();
  g_assert_cmpuint(after.created, ==, before.created);
  g_assert_cmpuint(after.copies - before.copies, ==, strstr(machine, "device") ? 0 : 30 * 4);
}

/* A download proceeds, and so does an upload, while the device is held in an execution. */
static void test_transfers_overlap(void)
{
  rig_reset("");
  g_autofree char *onnx = rig_write_network(1, FALSE);
  g_autofree char *path = rig_compile(onnx, (OmCompileOptions){0});
  OmImageFormat image = rig_image();
  g_autoptr(OmModel) model = rig_load(path, "ascend:0", 1, NULL);
  g_autoptr(OmStream) stream = rig_stream(model, &image, NULL);
  guint64 copies = rig_counts().copies;
  rig_set("fault=aclmdlExecute,code=hang,after=1,times=1");
  for (guint i = 0; i < 3; i++)
    g_assert_true(rig_push(stream, i, NULL));
  g_assert_true(rig_pull(stream, &image, 0, RIG_EXACT, NULL));
  while (!rig_counts().faulted || rig_counts().copies < copies + 3 * 2 + 2)
    g_usleep(1000);
  rig_wake();
  for (guint i = 1; i < 3; i++)
    g_assert_true(rig_pull(stream, &image, i, RIG_EXACT, NULL));
}

/* While one device is held up, the other takes what would have queued for it. */
static void test_spread_by_load(void)
{
  rig_reset("devices=2");
  g_autofree char *onnx = rig_write_network(1, FALSE);
  g_autofree char *path = rig_compile(onnx, (OmCompileOptions){0});
  OmImageFormat image = rig_image();
  g_autoptr(OmModel) model = rig_load(path, "ascend:0,1", 1, NULL);
  g_autoptr(OmStream) stream = rig_stream(model, &image, NULL);
  guint64 runs = rig_counts().devices[1].runs;
  rig_set("fault=aclmdlExecute,code=hang,on=0,times=1");
  for (guint i = 0; i < 20; i++)
    g_assert_true(rig_push(stream, i, NULL));
  while (rig_counts().devices[1].runs < runs + 17)
    g_usleep(1000);
  rig_wake();
  for (guint i = 0; i < 20; i++)
    g_assert_true(rig_pull(stream, &image, i, RIG_EXACT, NULL));
}

static void test_other_user(gconstpointer machine)
{
  rig_reset(machine);
  g_autofree char *path = rig_geared_model();
  Context *theirs, *bound;
  g_assert_cmpint(ACL(aclInit)(NULL), ==, 0);
  g_assert_cmpint(ACL(aclrtSetDevice)(0), ==, 0);
  g_assert_cmpint(ACL(aclrtGetCurrentContext)(&theirs), ==, 0);

  OmImageFormat image = rig_image();
  OmModel *model = rig_load(path, "ascend:0", 1, NULL);
  OmStream *stream = rig_stream(model, &image, NULL);
  run_frames(stream, 3, RIG_WITH_AIPP);
  g_assert_cmpint(ACL(aclrtGetCurrentContext)(&bound), ==, 0);
  g_assert_true(bound == theirs);
  g_assert_cmpint(ACL(aclrtResetDevice)(0), ==, 0);
  run_frames(stream, 3, RIG_WITH_AIPP);
  om_stream_free(stream);
  om_model_unref(model);

  /* It is still theirs to shut down, after which only the later release can start again. */
  g_assert_cmpint(ACL(aclFinalize)(), ==, 0);
  g_autoptr(GError) error = NULL;
  g_autoptr(OmModel) again = rig_load(path, "ascend:0", 1, &error);
  if (strstr(machine, "2021"))
    rig_assert_says(&error, "nothing else in this process calls aclFinalize");
  else
    g_assert_nonnull(again);
  g_assert_no_error(error);
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_unsetenv("OM_TEST_DEVICE");
  rig_init();
  g_test_add_func("/backend/auto", test_auto);
  g_test_add_func("/backend/auto-reports-breakage", test_auto_reports_breakage);
  g_test_add_func("/backend/refusals", test_refusals);
  g_test_add_func("/backend/size-without-gear", test_size_without_gear);
  g_test_add_func("/backend/file-for-cpu-runs-on-stand-in", test_file_for_cpu_runs_on_stand_in);
  g_test_add_func("/backend/outputs-reordered", test_outputs_reordered);
  g_test_add_func("/backend/range-bounds-batch", test_range_bounds_batch);
  g_test_add_func("/backend/external-weights", test_external_weights);
  g_test_add_func("/backend/weights-named-by-path", test_weights_named_by_path);
  g_test_add_func("/backend/aipp-agrees-with-cpu", test_aipp_agrees_with_cpu);
  g_test_add_data_func("/backend/steady-state/card", "mode=host", test_steady_state);
  g_test_add_data_func("/backend/steady-state/board", "mode=device", test_steady_state);
  g_test_add_func("/backend/transfers-overlap", test_transfers_overlap);
  g_test_add_func("/backend/spread-by-load", test_spread_by_load);
  g_test_add_data_func("/backend/other-user/8.5", "release=8.5", test_other_user);
  g_test_add_data_func("/backend/other-user/2021", "release=2021", test_other_user);
  return g_test_run();
}
