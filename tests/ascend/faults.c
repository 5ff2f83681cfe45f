/* Failures, hangs and faults of the stand-in, which aborts if memory is freed under a device. */
#include "rig.h"

#include <string.h>

#define CARD "devices=2"
#define BOARD "mode=device"

/* Whatever comes out is checked to be right. */
static gboolean run_frames(OmStream *stream, guint count, GError **error)
{
  OmImageFormat image = rig_image();
  for (guint i = 0; i < count; i++)
    if (!rig_push(stream, i, error))
      return FALSE;
  om_stream_pause(stream);
  for (guint i = 0; i < count; i++)
    if (!rig_pull(stream, &image, i, RIG_WITH_AIPP, error))
      return FALSE;
  return TRUE;
}

static gboolean live_once(const char *path, const char *device, const char **loss, GError **error)
{
  OmImageFormat image = rig_image();
  g_autoptr(OmModel) model = rig_load(path, device, 1, error);
  g_autoptr(OmStream) stream = model ? rig_stream(model, &image, error) : NULL;
  gboolean ran = stream && run_frames(stream, 3, error);
  *loss = model ? om_model_get_loss(model) : NULL;
  return ran;
}

typedef struct {
  const char *machine, *device, *argument, *aipp;
} Sweep;

static char *make_model(const Sweep *sweep)
{
  g_autofree char *onnx = rig_write_network(0, FALSE);
  g_autofree char *file = rig_path("aipp.cfg");
  g_autofree char *aipp_argument = g_strconcat("--insert_op_conf=", file, NULL);
  g_assert_true(g_file_set_contents(file, sweep->aipp ? sweep->aipp : "", -1, NULL));
  return rig_compile(onnx, (OmCompileOptions){.batch_sizes = (guint[]){1, 2},
                                              .n_batch_sizes = 2,
                                              .arguments = (const char *[]){
                                                  sweep->aipp ? aipp_argument : sweep->argument, NULL}});
}

static void test_each_call(gconstpointer data)
{
  const Sweep *sweep = data;
  rig_reset(sweep->machine);
  g_autofree char *path = make_model(sweep);
  guint errors = 0, call = 0;
  for (;; call++) {
    g_autofree char *fault =
        g_strdup_printf("%s,fault=any,code=507899,after=%u,times=1", sweep->machine, call);
    rig_reset(fault);
    g_autoptr(GError) error = NULL;
    const char *loss;
    gboolean ran = live_once(path, sweep->device, &loss, &error);
    FakeAclCounts counts = rig_counts();
    g_assert_cmpuint(counts.objects, ==, 0);
    if (!counts.faulted) {
      g_assert_no_error(error);
      break;
    }
    if (ran) {
      /* Only what frees may fail unheard, unless another device took the work over. */
      g_assert_true(loss || g_regex_match_simple("Destroy|Free|Unload|SetCurrentContext|aclInit",
                                                 counts.faulted, 0, 0));
      continue;
    }
    errors++;
    g_assert_error(error, OM_ERROR, OM_ERROR_DEVICE);
    g_autofree char *pattern =
        g_strdup_printf("*%s failed*saying \"*injected fault in %s\"; *", counts.faulted, counts.faulted);
    if (!g_pattern_match_simple(pattern, error->message))
      g_error("a failure of %s was reported as: %s", counts.faulted, error->message);
  }
  g_test_message("%u calls failed in turn, and %u of them ended in an error", call, errors);
  g_assert_cmpuint(errors, >, 50);
}

static void test_fault_spoils_one_batch(gconstpointer machine)
{
  rig_reset(machine);
  g_autoptr(GError) error = NULL;
  OmImageFormat image = rig_image();
  g_autofree char *path = rig_geared_model();
  g_autoptr(OmModel) model = rig_load(path, "ascend:0", 1, NULL);
  g_autoptr(OmStream) stream = rig_stream(model, &image, NULL);
  rig_set("fault=aclmdlExecute,code=507011,times=1");
  g_assert_false(run_frames(stream, 1, &error));
  rig_assert_says(
      &error,
      "device ascend:0: aclmdlExecute failed with ACL_ERROR_RT_MODEL_EXECUTE (507011), saying \"EE9999");
  g_assert_true(run_frames(stream, 5, NULL));
}

static void test_each_loss_is_told(void)
{
  rig_reset("devices=3");
  OmImageFormat image = rig_image();
  g_autofree char *path = rig_geared_model();
  g_autoptr(OmModel) model = rig_load(path, "ascend:0,1,2", 1, NULL);
  g_autoptr(OmStream) stream = rig_stream(model, &image, NULL);
  rig_set("fault=aclmdlExecute,code=507015,on=2");
  g_assert_true(run_frames(stream, 20, NULL));
  const char *first = om_model_get_loss(model);
  rig_set("fault=aclmdlExecute,code=507011,on=0");
  g_assert_true(run_frames(stream, 20, NULL));
  g_assert_true(g_pattern_match_simple("carrying on without device ascend:2: *507015*", first));
  g_assert_true(g_pattern_match_simple("*ascend:0: *507011*; and without device ascend:2: *507015*",
                                       om_model_get_loss(model)));
}

typedef struct {
  const char *name, *machine, *device, *fault;
  const char *error; /* NULL: the other device carries on */
} Loss;

static const Loss losses[] = {
    {"execution-hangs", CARD, "ascend:0", "fault=aclmdlExecute,code=hang", "has not answered for 1000 ms"},
    {"board-hangs", BOARD, "ascend:0", "fault=aclmdlExecute,code=hang", "has not answered for 1000 ms"},
    {"heartbeat", CARD, "ascend:0", "fault=aclmdlExecute,code=507010", "ACL_ERROR_RT_LOST_HEARTBEAT"},
    {"download-times-out", CARD, "ascend:0", "fault=aclrtMemcpy,code=507046,after=2",
     "RT_STREAM_SYNC_TIMEOUT"},
    {"both-lost", CARD, "ascend:0,1", "fault=aclmdlExecute,code=507010", "ACL_ERROR_RT_LOST_HEARTBEAT"},
    {"one-hangs", CARD, "ascend:0,1", "fault=aclmdlExecute,code=hang,on=0"},
    {"one-hangs-uploading", CARD, "ascend:0,1", "fault=aclrtMemcpy,code=hang,on=0"},
    {"one-faults", CARD, "ascend:0,1", "fault=aclmdlExecute,code=507015,on=0"},
};

static void test_loss(gconstpointer data)
{
  const Loss *loss = data;
  rig_reset(loss->machine);
  g_autoptr(GError) error = NULL;
  OmImageFormat image = rig_image();
  g_autofree char *path = rig_geared_model();
  guint64 before = rig_counts().objects;
  g_setenv("OM_ASCEND_TIMEOUT", "1", TRUE);
  OmModel *model = rig_load(path, loss->device, 2, NULL);
  OmStream *stream = rig_stream(model, &image, NULL);
  g_assert_null(om_model_get_loss(model));
  rig_set(loss->fault);

  if (loss->error) {
    /* The second time it knows already. */
    for (int i = 0; i < 2; i++) {
      g_assert_false(run_frames(stream, 1, &error));
      rig_assert_says(&error, loss->error);
      g_assert_nonnull(rig_counts().faulted);
    }
  } else {
    g_assert_true(run_frames(stream, 40, NULL));
    g_assert_true(g_str_has_prefix(om_model_get_loss(model), "carrying on without device ascend:0: "));
    image.order = OM_ORDER_RGB;
    g_autoptr(OmStream) latecomer = rig_stream(model, &image, NULL);
    g_assert_true(run_frames(latecomer, 5, NULL));
  }
  om_stream_free(stream);
  om_model_unref(model);
  gboolean may_be_running = !strstr(loss->fault, "507015");
  g_assert_cmpint(rig_counts().objects > before, ==, may_be_running);

  /* A call that returns after all must find its memory, which the sanitizers check. */
  guint64 runs = rig_counts().devices[0].runs;
  rig_set("fault=");
  rig_wake();
  while (strstr(loss->fault, "Execute,code=hang") && rig_counts().devices[0].runs == runs)
    g_usleep(1000);
}

static void test_load_hangs(void)
{
  rig_reset(CARD);
  g_autoptr(GError) error = NULL;
  g_autofree char *path = rig_geared_model();
  g_setenv("OM_ASCEND_TIMEOUT", "0.2", TRUE);
  rig_set("fault=aclmdlLoadFromMem,code=hang");
  g_assert_null(rig_load(path, "ascend:0", 1, &error));
  rig_assert_says(&error, "has not answered for 1200 ms");
}

int main(int argc, char **argv)
{
  static const Sweep sweeps[] = {
      {"release=8.5,mode=host", "ascend:0",
       .aipp = "aipp_op { aipp_mode: dynamic max_src_image_size: 3072 }"},
      {"release=2021,mode=device", "ascend:0"},
      {"release=8.5,mode=device", "ascend:0", "--input_shape=image:-1,3,16,32;offset:-1,4,1,1"},
      {"release=2021,mode=host,devices=2", "ascend:0,1"},
  };
  g_test_init(&argc, &argv, NULL);
  g_unsetenv("OM_TEST_DEVICE");
  rig_init();
  for (guint i = 0; i < G_N_ELEMENTS(sweeps); i++) {
    g_autofree char *path = rig_test_path("faults", sweeps[i].machine, "each-call");
    g_test_add_data_func(path, &sweeps[i], test_each_call);
  }
  g_test_add_data_func("/faults/spoils-one-batch/card", CARD, test_fault_spoils_one_batch);
  g_test_add_data_func("/faults/spoils-one-batch/board", BOARD, test_fault_spoils_one_batch);
  g_test_add_func("/faults/each-loss-is-told", test_each_loss_is_told);
  /* These leave memory behind on purpose, so they come last. */
  for (guint i = 0; i < G_N_ELEMENTS(losses); i++) {
    g_autofree char *path = g_strconcat("/faults/loss/", losses[i].name, NULL);
    g_test_add_data_func(path, &losses[i], test_loss);
  }
  g_test_add_func("/faults/loss/load-hangs", test_load_hangs);
  return g_test_run();
}
