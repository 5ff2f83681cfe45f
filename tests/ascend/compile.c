/* The compiler driver, against the stand-in atc. */
#include "rig.h"

#include <glib/gstdio.h>
#include <om/file.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#define SOC "Ascend310P3"

static char *log_path, *hold_path, *cache;

static GStrv read_log(void)
{
  g_autofree char *text = NULL;
  g_file_get_contents(log_path, &text, NULL, NULL);
  return g_strsplit(text ? g_strchomp(text) : "", "\n", -1);
}

static guint count_runs(void)
{
  g_auto(GStrv) lines = read_log();
  return g_strv_length(lines);
}

static GPtrArray *list_cache(const char *pattern)
{
  GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GDir) listing = g_dir_open(cache, 0, NULL);
  for (const char *name; listing && (name = g_dir_read_name(listing));)
    if (g_pattern_match_simple(pattern, name))
      g_ptr_array_add(paths, g_build_filename(cache, name, NULL));
  return paths;
}

static guint count_cache(const char *pattern)
{
  g_autoptr(GPtrArray) paths = list_cache(pattern);
  return paths->len;
}

static void start(void)
{
  g_remove(log_path);
  g_autoptr(GPtrArray) entries = list_cache("*.om");
  for (guint i = 0; i < entries->len; i++)
    g_remove(entries->pdata[i]);
}

static void compile(const char *onnx, OmCompileOptions options)
{
  g_free(rig_compile(onnx, options));
}

static void test_arguments(void)
{
  start();
  g_autofree char *path = rig_geared_model();
  g_auto(GStrv) lines = read_log();
  g_assert_cmpstr(strchr(lines[0], ' '), ==,
                  " --model=model.onnx --output=model --framework=5 --soc_version=Ascend310P3"
                  " --input_shape=image:-1,3,16,32;offset:-1,4,1,1 --dynamic_batch_size=1,2,4"
                  " --insert_op_conf=aipp.cfg --input_format=NCHW");
  g_autoptr(OmFile) file = om_file_open(path, NULL);
  const OmAipp *aipp = om_file_get_info(file)->inputs[0].aipp;
  g_assert_cmpint(aipp->format, ==, OM_AIPP_NV12);
  g_assert_cmpmem(aipp->matrix, sizeof aipp->matrix, ((int[]){298, 516, 0, 298, -100, -208, 298, 0, 409}),
                  36);
  g_assert_cmpfloat_with_epsilon((float)aipp->mean[2] + aipp->min[2], 123.675, 1e-3);
  g_assert_cmpfloat_with_epsilon(aipp->scale[2], 1 / 58.395, 1e-5);
  g_assert_cmpuint(count_cache("*.work-*"), ==, 0);
}

static void test_aipp_falls_back(void)
{
  g_autofree char *onnx = rig_write_network(0, TRUE);
  OmImageFormat image = rig_image();
  OmCompileOptions options = {.input_shapes = (OmShape[]){*OM_SHAPE(1, 3, 15, 32), *OM_SHAPE(1, 4, 1, 1)},
                              .image = &image};
  g_autofree char *odd_path = rig_compile(onnx, options);
  g_autoptr(OmFile) odd = om_file_open(odd_path, NULL);
  g_assert_cmpint(om_file_get_info(odd)->inputs[0].aipp->format, ==, OM_AIPP_RGB);
  for (int width = 24; width <= 32; width += 8) {
    OmShape shapes[] = {*OM_SHAPE(1, 3, 16, width), *OM_SHAPE(1, 4, 1, 1)};
    g_autofree char *path = rig_compile(onnx, (OmCompileOptions){"OPTG", shapes, .image = &image});
    g_autoptr(OmFile) for_camera = om_file_open(path, NULL);
    g_assert_cmpint(om_file_get_info(for_camera)->inputs[0].aipp != NULL, ==, width == 32);
  }
  image.mean[1] = -1;
  g_autofree char *plain_path = rig_compile(onnx, options);
  g_autoptr(OmFile) plain = om_file_open(plain_path, NULL);
  g_assert_null(om_file_get_info(plain)->inputs[0].aipp);
}

static void test_cache(void)
{
  start();
  g_autofree char *onnx = rig_write_network(1, FALSE);
  compile(onnx, (OmCompileOptions){0});
  /* The same contents under a name that a shell would take apart. */
  g_autofree char *renamed = rig_path("a b;$(false) 'c\".onnx");
  g_assert_cmpint(g_rename(onnx, renamed), ==, 0);
  compile(renamed, (OmCompileOptions){0});
  g_assert_cmpuint(count_runs(), ==, 1);

  g_autoptr(GPtrArray) entries = list_cache("*.om");
  g_assert_cmpint(truncate(entries->pdata[0], 300), ==, 0);
  compile(renamed, (OmCompileOptions){0});
  g_assert_cmpuint(count_runs(), ==, 2);

  g_autofree char *other = rig_write_network(2, FALSE);
  g_autofree char *switches = rig_path("switches");
  g_autofree char *argument = g_strconcat("--fusion_switch_file=", switches, NULL);
  compile(other, (OmCompileOptions){0});
  compile(other, (OmCompileOptions){.soc = "Ascend310B4"});
  for (int i = 0; i < 4; i++) {
    g_assert_true(g_file_set_contents(switches, i < 2 ? "on" : "off", -1, NULL));
    compile(other, (OmCompileOptions){.arguments = (const char *[]){argument, NULL}});
  }
  g_assert_cmpuint(count_runs(), ==, 6);
}

typedef struct {
  const char *onnx, *awaited;
  GCancellable *cancellable;
  atomic_bool heard;
  pthread_t thread;
  GError *error;
} Job;

static void note_line(const char *line, gpointer data)
{
  Job *job = data;
  if (line && g_str_has_prefix(line, job->awaited))
    job->heard = TRUE;
}

static gpointer run_job(gpointer data)
{
  Job *job = data;
  OmCompileOptions options = {SOC, .progress = note_line, .user_data = job};
  return om_ascend_compile(job->onnx, &options, job->cancellable, &job->error);
}

/* Returns once the job has said something that starts with @awaited. */
static void job_start(Job *job, const char *onnx, const char *awaited)
{
  g_assert_true(g_file_set_contents(hold_path, "", 0, NULL));
  *job = (Job){onnx, awaited, g_cancellable_new()};
  g_assert_cmpint(pthread_create(&job->thread, NULL, run_job, job), ==, 0);
  while (!job->heard)
    g_usleep(1000);
}

static gboolean job_finish(Job *job)
{
  g_autoptr(GBytes) result = NULL;
  pthread_join(job->thread, (void **)&result);
  g_object_unref(job->cancellable);
  return result != NULL;
}

static int wait_for_compiler(void)
{
  while (count_runs() == 0)
    g_usleep(1000);
  g_auto(GStrv) lines = read_log();
  return (int)g_ascii_strtoll(lines[0], NULL, 10);
}

static void test_concurrent(void)
{
  start();
  g_autofree char *onnx = rig_write_network(1, FALSE);
  Job first, second, impatient;
  job_start(&first, onnx, "ATC start working");
  job_start(&second, onnx, "waiting for another");
  job_start(&impatient, onnx, "waiting for another");
  g_cancellable_cancel(impatient.cancellable);
  g_assert_false(job_finish(&impatient));
  rig_assert_says(&impatient.error, "cancelled");
  g_remove(hold_path);
  g_assert_true(job_finish(&first));
  g_assert_true(job_finish(&second));
  g_assert_cmpuint(count_runs(), ==, 1);
}

static void test_cancelled(void)
{
  start();
  g_autofree char *onnx = rig_write_network(1, FALSE);
  Job job;
  job_start(&job, onnx, "ATC start working");
  int pid = wait_for_compiler();
  g_cancellable_cancel(job.cancellable);
  g_assert_false(job_finish(&job));
  g_assert_error(job.error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
  g_clear_error(&job.error);
  g_assert_cmpint(kill(pid, 0), ==, -1);
  g_assert_cmpuint(count_cache("*.om") + count_cache("*.work-*"), ==, 0);
  g_remove(hold_path);
}

static void test_compiler_killed(void)
{
  start();
  g_autofree char *onnx = rig_write_network(1, FALSE);
  Job job;
  job_start(&job, onnx, "ATC start working");
  kill(wait_for_compiler(), SIGKILL);
  g_assert_false(job_finish(&job));
  rig_assert_says(&job.error, "atc was killed by signal 9");
  g_remove(hold_path);
}

static void test_caller_killed(void)
{
  start();
  g_autofree char *onnx = rig_write_network(1, FALSE);
  g_assert_true(g_file_set_contents(hold_path, "", 0, NULL));
  g_autoptr(GSubprocess) caller = g_subprocess_new(0, NULL, "/proc/self/exe", "--compile", onnx, NULL);
  wait_for_compiler();
  g_subprocess_force_exit(caller);
  g_assert_true(g_subprocess_wait(caller, NULL, NULL));
  g_assert_cmpuint(count_cache("*.work-*"), ==, 1);
  g_remove(hold_path);
  compile(onnx, (OmCompileOptions){0});
  g_assert_cmpuint(count_runs(), ==, 2);
  g_assert_cmpuint(count_cache("*.work-*"), ==, 0);
}

static void test_refusals(void)
{
  g_autofree char *onnx = rig_write_network(0, FALSE);
  const struct {
    OmCompileOptions options;
    const char *error;
  } cases[] = {
      {{"Ascend999"}, "atc failed with status 255, saying \"E10001: value [Ascend999] of --soc_version"},
      {{"--help me"}, "is not the name of a chip"},
      {{SOC, .batch_sizes = (guint[]){2, 2}, .n_batch_sizes = 2}, "differ from each other"},
      {{SOC, .batch_sizes = (guint[101]){1}, .n_batch_sizes = 101}, "at most 100 batch sizes"},
      {{SOC, .arguments = (const char *[]){"--output=elsewhere", NULL}}, "--output cannot be passed"},
      {{SOC, .arguments = (const char *[]){"--log", NULL}}, "as --name=value"},
      {{SOC, .arguments = (const char *[]){"--colour=red", NULL}}, "unknown argument"},
      {{SOC, .arguments = (const char *[]){"--input_shape=img:1,3,16,32", NULL}}, "is no input of the model"},
      {{SOC, .arguments = (const char *[]){"--dynamic_batch_size=1,2", NULL}}, "gears need -1"},
      {{SOC, (OmShape[]){*OM_SHAPE(1, 3, -1, -1), *OM_SHAPE(1, 4, 1, 1)}},
       "\"image\" has the shape [1,3,?,?]"},
  };
  g_autoptr(GError) error = NULL;
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_assert_null(om_ascend_compile(onnx, &cases[i].options, NULL, &error));
    rig_assert_says(&error, cases[i].error);
  }
  g_autofree char *compiled = rig_geared_model();
  g_assert_null(om_ascend_compile(compiled, &(OmCompileOptions){SOC}, NULL, &error));
  rig_assert_says(&error, "only an ONNX model can be compiled");
}

int main(int argc, char **argv)
{
  if (argc == 3 && strcmp(argv[1], "--compile") == 0)
    return om_ascend_compile(argv[2], &(OmCompileOptions){SOC}, NULL, NULL) == NULL;
  g_test_init(&argc, &argv, NULL);
  g_unsetenv("OM_TEST_DEVICE");
  rig_init();
  cache = rig_path("gst-om/compiled");
  g_setenv("FAKE_ATC_LOG", log_path = rig_path("atc.log"), TRUE);
  g_setenv("FAKE_ATC_HOLD", hold_path = rig_path("hold"), TRUE);
  g_test_add_func("/compile/arguments", test_arguments);
  g_test_add_func("/compile/aipp-falls-back", test_aipp_falls_back);
  g_test_add_func("/compile/cache", test_cache);
  g_test_add_func("/compile/concurrent", test_concurrent);
  g_test_add_func("/compile/cancelled", test_cancelled);
  g_test_add_func("/compile/compiler-killed", test_compiler_killed);
  g_test_add_func("/compile/caller-killed", test_caller_killed);
  g_test_add_func("/compile/refusals", test_refusals);
  return g_test_run();
}
