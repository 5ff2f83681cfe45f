/* The stand-in itself: each misuse of AscendCL gets the real library's code or, if that is silent,
 * an abort. */
#include "ascendcl.h"
#include "rig.h"

#include <string.h>

#define OK(call) g_assert_cmpint(call, ==, 0)
#define GIVES(code, call) g_assert_cmpint(call, ==, code)
#define IMAGE_BYTES (RIG_WIDTH * RIG_HEIGHT * 3 * 4)

enum { PLAIN, BATCH_GEARS, DIMS_GEARS, DYNAMIC_AIPP, N_MODELS };
enum { TO_DEVICE = 1, TO_HOST = 2 };

static char *paths[N_MODELS];

/* A loaded model with all its buffers: the inputs, then the two outputs. */
static struct {
  Context *context;
  Stream *stream;
  uint32_t id;
  Desc *desc;
  Dataset *in, *out;
  size_t n_inputs, sizes[6];
  void *memory[6], *pinned;
  DataBuffer *buffers[6];
} m;

static void open_model(const char *machine, int model)
{
  fake_acl_reset(machine);
  OK(aclInit(NULL));
  OK(aclrtCreateContext(&m.context, 0));
  OK(aclrtCreateStream(&m.stream));
  OK(aclmdlLoadFromFile(paths[model], &m.id));
  OK(aclmdlGetDesc(m.desc = aclmdlCreateDesc(), m.id));
  OK(aclrtMallocHost(&m.pinned, 256));
  m.in = aclmdlCreateDataset();
  m.out = aclmdlCreateDataset();
  m.n_inputs = aclmdlGetNumInputs(m.desc);
  for (size_t i = 0; i < m.n_inputs + 2; i++) {
    gboolean input = i < m.n_inputs;
    m.sizes[i] =
        input ? aclmdlGetInputSizeByIndex(m.desc, i) : aclmdlGetOutputSizeByIndex(m.desc, i - m.n_inputs);
    OK(aclrtMalloc(&m.memory[i], m.sizes[i], 0));
    OK(aclrtMemset(m.memory[i], m.sizes[i], 0, m.sizes[i]));
    OK(aclmdlAddDatasetBuffer(input ? m.in : m.out,
                              m.buffers[i] = aclCreateDataBuffer(m.memory[i], m.sizes[i])));
  }
}

static void close_model(void)
{
  for (size_t i = 0; i < m.n_inputs + 2; i++) {
    OK(aclDestroyDataBuffer(m.buffers[i]));
    OK(aclrtFree(m.memory[i]));
  }
  OK(aclmdlDestroyDataset(m.in));
  OK(aclmdlDestroyDataset(m.out));
  OK(aclmdlDestroyDesc(m.desc));
  OK(aclrtFreeHost(m.pinned));
  OK(aclmdlUnload(m.id));
  OK(aclrtDestroyStream(m.stream));
  OK(aclrtDestroyContext(m.context));
  g_assert_cmpuint(rig_counts().objects, ==, 0);
}

static int execute(void)
{
  return aclmdlExecute(m.id, m.in, m.out);
}

static void submit(void)
{
  OK(aclmdlExecuteAsync(m.id, m.in, m.out, m.stream));
}

static void shorten(size_t index, size_t by)
{
  OK(aclUpdateDataBuffer(m.buffers[index], m.memory[index], m.sizes[index] - by));
}

static gboolean is_old(const char *release)
{
  return strstr(release, "2021") != NULL;
}

static void test_start_up(gconstpointer release)
{
  uint32_t id;
  Context *context;
  fake_acl_reset(release);
  GIVES(107001, aclrtCreateContext(&context, 1));
  OK(aclrtSetDevice(0));
  GIVES(145001, aclmdlLoadFromFile(paths[PLAIN], &id));
  OK(aclInit(""));
  GIVES(100002, aclInit(""));
  OK(aclFinalize());
  GIVES(100037, aclFinalize());
  GIVES(is_old(release) ? 100002 : 0, aclInit(""));
  GIVES(is_old(release) ? 145001 : 145002, aclmdlLoadFromFile("/nonexistent.om", &id));
  OK(aclrtResetDevice(0));
}

static gpointer call_without_context(gpointer unused)
{
  void *memory;
  Stream *stream;
  Event *event;
  uint32_t id;
  GIVES(107002, aclrtMalloc(&memory, 1, 0));
  GIVES(107002, aclrtMallocHost(&memory, 1));
  GIVES(107002, aclrtFree(m.memory[0]));
  GIVES(107002, aclrtMemcpy(m.memory[0], 4, m.pinned, 4, TO_DEVICE));
  GIVES(107002, aclrtCreateStream(&stream));
  GIVES(107002, aclrtCreateEvent(&event));
  GIVES(107002, aclmdlLoadFromFile(paths[PLAIN], &id));
  GIVES(107002, aclmdlSetDynamicBatchSize(m.id, m.in, 2, 1));
  GIVES(107002, execute());
  return NULL;
}

static void test_contexts(void)
{
  open_model("", BATCH_GEARS);
  g_thread_join(g_thread_new("bare", call_without_context, NULL));
  Context *other;
  OK(aclrtCreateContext(&other, 0));
  GIVES(107003, aclrtSynchronizeStream(m.stream));
  GIVES(107004, execute());
  OK(aclrtDestroyContext(other));
  GIVES(100000, aclrtSetCurrentContext(NULL));
  OK(aclrtSetCurrentContext(m.context));
  GIVES(107015, aclrtLaunchCallback(g_free, NULL, 0, m.stream));
  close_model();
}

static void test_memory(void)
{
  open_model("", PLAIN);
  void *memory;
  GIVES(100000, aclrtMalloc(NULL, 1, 0));
  GIVES(100000, aclrtMalloc(&memory, 0, 0));
  GIVES(100000, aclrtFree(NULL));
  GIVES(100000, aclrtMemcpy(m.memory[0], 4, m.pinned, 4, 9));
  GIVES(107000, aclrtMemcpy(m.memory[0], 4, m.pinned, 0, TO_DEVICE));
  GIVES(107000, aclrtMemcpy(m.memory[0], 4, m.pinned, 5, TO_DEVICE));
  GIVES(207000, aclrtMemcpyAsync(m.pinned, 4, (char *)m.pinned + 64, 4, 0, m.stream));
  OK(aclrtMemcpy2d(m.memory[0], 8, m.pinned, 8, 4, 2, TO_DEVICE));
  g_assert_cmpuint((uintptr_t)m.memory[0] % 128, ==, 64);
  g_assert_cmpuint(*(guint8 *)m.pinned, !=, 0);
  close_model();
  open_model("mode=device,soc=Ascend310P3", PLAIN);
  fake_acl_set("soc=Ascend310B1");
  GIVES(207000, aclrtMemcpy2d(m.memory[0], 8, m.pinned, 8, 4, 2, TO_DEVICE));
  close_model();
}

static void test_loading(void)
{
  open_model("", PLAIN);
  uint32_t id;
  g_autofree char *file = NULL;
  size_t size;
  g_assert_true(g_file_get_contents(paths[PLAIN], &file, &size, NULL));
  GIVES(145006, aclmdlLoadFromMem(file, size - 1, &id));
  GIVES(145000, aclmdlLoadFromFileWithMem(paths[PLAIN], &id, NULL, 0, m.memory[0], 1));
  GIVES(145003, aclmdlUnload(m.id + 1));
  fake_acl_set("soc=Ascend310B1");
  aclGetRecentErrMsg();
  GIVES(500002, aclmdlLoadFromMem(file, size, &id));
  g_assert_true(g_pattern_match_simple("*Ascend310P3*Ascend310B1*", aclGetRecentErrMsg()));
  g_assert_null(aclGetRecentErrMsg());
  file[0] = 'X';
  GIVES(145006, aclmdlLoadFromMem(file, size, &id));

  aclmdlIODims dims;
  size_t index;
  g_autofree aclAippInfo *info = g_new0(aclAippInfo, 1);
  GIVES(100000, aclmdlGetInputDims(m.desc, 2, &dims));
  GIVES(100000, aclmdlGetInputIndexByName(m.desc, "picture", &index));
  GIVES(100000, aclmdlGetFirstAippInfo(m.id, 2, info));
  GIVES(145015, aclmdlGetFirstAippInfo(m.id, 0, info));
  close_model();
}

static void test_buffers(gconstpointer release)
{
  open_model(release, PLAIN);
  int wrong = is_old(release) ? 145000 : 500002;
  Dataset *empty = aclmdlCreateDataset();
  GIVES(wrong, aclmdlExecute(m.id, empty, m.out));
  OK(aclmdlDestroyDataset(empty));
  shorten(0, 65);
  GIVES(wrong, execute());
  static char pageable[IMAGE_BYTES];
  OK(aclUpdateDataBuffer(m.buffers[0], pageable, sizeof pageable));
  GIVES(507011, execute());
  shorten(0, 0);

  OK(aclUpdateDataBuffer(m.buffers[3], NULL, 0));
  GIVES(is_old(release) ? 145000 : 0, execute());
  if (!is_old(release))
    OK(aclrtFree(aclGetDataBufferAddr(m.buffers[3])));
  shorten(3, 0);
  GIVES(500002, aclmdlExecuteAsync(m.id, m.in, m.out, m.stream));
  close_model();
}

static void test_setters(void)
{
  open_model("", BATCH_GEARS);
  aclmdlIODims dims;
  GIVES(100000, aclmdlSetDynamicBatchSize(m.id, m.in, 2, 0));
  GIVES(100000, aclmdlSetDynamicBatchSize(m.id, m.in, 3, 1));
  GIVES(145013, aclmdlSetDynamicBatchSize(m.id, m.in, 2, 3));
  GIVES(145013, aclmdlSetDynamicHWSize(m.id, m.in, 2, 16, 32));
  OK(aclmdlGetCurOutputDims(m.desc, 0, &dims));
  g_assert_cmpint(dims.dims[0], ==, 2);
  OK(aclmdlSetDynamicBatchSize(m.id, m.in, 2, 1));
  OK(aclmdlGetCurOutputDims(m.desc, 0, &dims));
  g_assert_cmpint(dims.dims[0], ==, 1);
  shorten(2, 1);
  GIVES(145012, aclmdlSetDynamicBatchSize(m.id, m.in, 2, 1));
  OK(aclUpdateDataBuffer(m.buffers[2], NULL, 4));
  GIVES(100000, aclmdlSetDynamicBatchSize(m.id, m.in, 2, 1));
  close_model();

  open_model("", DIMS_GEARS);
  OK(aclmdlSetInputDynamicDims(m.id, m.in, 2, &(aclmdlIODims){"", 8, {2, 3, 16, 32, 2, 4, 1, 1}}));
  GIVES(145012, aclmdlSetInputDynamicDims(m.id, m.in, 2, &(aclmdlIODims){"", 2, {2, 2}}));
  GIVES(145012, aclmdlSetInputDynamicDims(m.id, m.in, 2, &(aclmdlIODims){"", 8, {2, 4, 16, 32, 2, 4, 1, 1}}));
  GIVES(145013, aclmdlSetInputDynamicDims(m.id, m.in, 2, &(aclmdlIODims){"", 8, {2, 3, 16, 32, 1, 4, 1, 1}}));
  close_model();
}

static int set_aipp(uint64_t batch, int width)
{
  AippParameters *aipp = aclmdlCreateAIPP(batch);
  OK(aclmdlSetAIPPInputFormat(aipp, 1));
  OK(aclmdlSetAIPPSrcImageSize(aipp, width, RIG_HEIGHT));
  int code = aclmdlSetInputAIPP(m.id, m.in, 2, aipp);
  OK(aclmdlDestroyAIPP(aipp));
  return code;
}

static void test_dynamic_aipp(void)
{
  open_model("", DYNAMIC_AIPP);
  g_autofree aclAippInfo *info = g_new0(aclAippInfo, 1);
  info->aippExtend = info;
  OK(aclmdlGetFirstAippInfo(m.id, 0, info));
  g_assert_null(info->aippExtend);
  GIVES(100000, set_aipp(2, RIG_WIDTH));
  GIVES(100000, set_aipp(1, RIG_WIDTH / 2));
  OK(set_aipp(1, RIG_WIDTH));
  OK(execute());
  shorten(2, 1);
  GIVES(145012, set_aipp(1, RIG_WIDTH));
  close_model();
}

static void test_work_runs_late(void)
{
  open_model("mode=device", PLAIN);
  const float *summary = m.memory[3];
  submit();
  submit();
  g_assert_cmpfloat(*summary, >, 1e38);
  OK(aclrtSynchronizeStream(m.stream));
  g_assert_cmpfloat(*summary, ==, 0);

  Event *event;
  fake_acl_set("fault=aclmdlExecuteAsync,code=507011,times=1");
  submit();
  OK(aclrtCreateEvent(&event));
  OK(aclrtRecordEvent(event, m.stream));
  OK(aclrtSynchronizeEvent(event));
  GIVES(507011, aclrtSynchronizeStream(m.stream));
  OK(aclrtDestroyEvent(event));
  close_model();
}

static gpointer execute_elsewhere(gpointer unused)
{
  OK(aclrtSetCurrentContext(m.context));
  execute();
  return NULL;
}

static void execute_twice_at_once(void)
{
  fake_acl_set("fault=aclmdlExecute,code=hang");
  g_thread_new("first", execute_elsewhere, NULL);
  for (FakeAclCounts counts = {0}; !counts.faulted; fake_acl_count(&counts))
    g_usleep(1000);
  execute();
}

static void submit_on_two_streams(void)
{
  submit();
  OK(aclrtCreateStream(&m.stream));
  submit();
}

static void set_gear(void)
{
  OK(aclmdlSetDynamicBatchSize(m.id, m.in, 2, 1));
}

/* A name, the machine, the model, what the abort says, and the misuse. */
/* clang-format off */
#define SILENT_MISTAKES(X) \
  X(copy_past_allocation, "", PLAIN, "run past", aclrtMemcpy(m.memory[1], 99, m.pinned, 99, TO_DEVICE)) \
  X(double_free, "", PLAIN, "freed already", aclrtFree(m.memory[0]); aclrtFree(m.memory[0])) \
  X(wrong_free, "", PLAIN, "not its kind", aclrtFreeHost(m.memory[0])) \
  X(unaligned_copy, "", PLAIN, "unaligned", aclrtMemcpyAsync((char *)m.memory[0] + 4, 4, m.pinned, 4, TO_DEVICE, m.stream)) \
  X(pageable_copy, "", PLAIN, "pageable", aclrtMemcpyAsync(m.memory[0], 4, &m.id, 4, TO_DEVICE, m.stream)) \
  X(free_in_flight, "", PLAIN, "freeing memory", submit(); aclrtFree(m.memory[0])) \
  X(overwrite_in_flight, "", PLAIN, "overwriting memory", submit(); aclrtMemcpy(m.memory[0], 4, m.pinned, 4, TO_DEVICE)) \
  X(read_in_flight, "", PLAIN, "reading memory", submit(); aclrtMemcpy(m.pinned, 4, m.memory[2], 4, TO_HOST)) \
  X(cpu_write_in_flight, "mode=device", PLAIN, "CPU overwrote", submit(); *(char *)m.memory[0] = 1; aclrtSynchronizeStream(m.stream)) \
  X(free_after_timeout, "fault=aclmdlExecute,code=507010", PLAIN, "freeing memory", execute(); aclrtFree(m.memory[0])) \
  X(unload_in_flight, "", PLAIN, "unloaded under", submit(); aclmdlUnload(m.id)) \
  X(destroy_in_flight, "", PLAIN, "destroyed under its work", submit(); aclrtDestroyStream(m.stream)) \
  X(destroy_context, "", PLAIN, "destroyed under its models", aclrtDestroyContext(m.context)) \
  X(slightly_short, "", PLAIN, "overrun", shorten(0, 64); execute()) \
  X(short_with_gear, "", BATCH_GEARS, "overrun", set_gear(); shorten(0, 1000); execute()) \
  X(short_with_aipp, "", DYNAMIC_AIPP, "overrun", shorten(0, 100); execute()) \
  X(null_input, "", PLAIN, "has no data", aclUpdateDataBuffer(m.buffers[0], NULL, 0); execute()) \
  X(null_async_output, "", PLAIN, "has no data", aclUpdateDataBuffer(m.buffers[3], NULL, 0); submit()) \
  X(concurrent_calls, "", PLAIN, "two calls at once", execute_twice_at_once()) \
  X(two_streams, "", PLAIN, "two streams", submit_on_two_streams()) \
  X(gear_in_real_input, "", BATCH_GEARS, "not its control input", aclmdlSetDynamicBatchSize(m.id, m.in, 0, 1)) \
  X(gear_in_flight, "", BATCH_GEARS, "setter is overwriting", set_gear(); submit(); set_gear()) \
  X(gear_never_set, "", BATCH_GEARS, "never set", execute()) \
  X(aipp_never_set, "", DYNAMIC_AIPP, "never set", execute()) \
  X(cpu_reads_card, "", PLAIN, "", m.id = *(volatile guint8 *)m.memory[0])
/* clang-format on */

#define DEFINE_MISTAKE(name, machine, model, says, ...)                                                      \
  static void name(void)                                                                                     \
  {                                                                                                          \
    if (g_test_subprocess()) {                                                                               \
      open_model(machine, model);                                                                            \
      g_printerr("ready\n");                                                                                 \
      __VA_ARGS__;                                                                                           \
      _exit(0);                                                                                              \
    }                                                                                                        \
    g_test_trap_subprocess(NULL, 0, 0);                                                                      \
    g_test_trap_assert_failed();                                                                             \
    g_test_trap_assert_stderr(*says ? "ready\nfake-acl: *" says "*" : "ready\n*");                           \
  }
SILENT_MISTAKES(DEFINE_MISTAKE)

static void make_models(void)
{
  g_autofree char *onnx = rig_write_network(0, FALSE);
  g_autofree char *file = rig_path("aipp.cfg");
  g_autofree char *aipp = g_strconcat("--insert_op_conf=", file, NULL);
  g_assert_true(
      g_file_set_contents(file, "aipp_op { aipp_mode: dynamic max_src_image_size: 4000 }", -1, NULL));
  const char *dims[] = {"--input_shape=image:-1,3,16,32;offset:-1,4,1,1", "--input_format=ND",
                        "--dynamic_dims=1,1;2,2", NULL};
  paths[PLAIN] = rig_compile(onnx, (OmCompileOptions){0});
  paths[BATCH_GEARS] =
      rig_compile(onnx, (OmCompileOptions){.batch_sizes = (guint[]){1, 2}, .n_batch_sizes = 2});
  paths[DIMS_GEARS] = rig_compile(onnx, (OmCompileOptions){.arguments = dims});
  paths[DYNAMIC_AIPP] = rig_compile(onnx, (OmCompileOptions){.arguments = (const char *[]){aipp, NULL}});
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_unsetenv("OM_TEST_DEVICE");
  /* A process that aborts cannot clear up, so it borrows its parent's models. */
  if (!g_test_subprocess()) {
    rig_init();
    make_models();
  }
  for (int i = 0; i < N_MODELS; i++) {
    g_autofree char *variable = g_strdup_printf("RULES_MODEL_%d", i);
    if (paths[i])
      g_setenv(variable, paths[i], TRUE);
    else
      paths[i] = (char *)g_getenv(variable);
  }
  g_test_add_data_func("/rules/start-up/8.5", "release=8.5", test_start_up);
  g_test_add_data_func("/rules/start-up/2021", "release=2021", test_start_up);
  g_test_add_func("/rules/contexts", test_contexts);
  g_test_add_func("/rules/memory", test_memory);
  g_test_add_func("/rules/loading", test_loading);
  g_test_add_data_func("/rules/buffers/8.5", "release=8.5", test_buffers);
  g_test_add_data_func("/rules/buffers/2021", "release=2021", test_buffers);
  g_test_add_func("/rules/setters", test_setters);
  g_test_add_func("/rules/dynamic-aipp", test_dynamic_aipp);
  g_test_add_func("/rules/work-runs-late", test_work_runs_late);
#define ADD_MISTAKE(name, ...) g_test_add_func("/rules/silent/" #name, name);
  SILENT_MISTAKES(ADD_MISTAKE)
  return g_test_run();
}
