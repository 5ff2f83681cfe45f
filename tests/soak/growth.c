/* How processor time and resident memory grow with streams and with objects, through all six elements.
 * `tests/soak/growth` runs it. Each load is measured in a process of its own: this one, with two arguments.
 */
#include "gst-models.h"
#include "gst-pipeline.h"

#include <gio/gio.h>
#include <gst/om/meta.h>
#include <sys/resource.h>

enum { WIDTH = 320, HEIGHT = 200, CELL = 8, FRAMES = 40 };

/* How many times the linear figure is clearly worse than linear. Many streams also outgrow the caches. */
#define TOLERANCE 1.5
#define STREAM_TIME_TOLERANCE 2.0

typedef struct {
  guint streams, objects;
} Load;

typedef struct {
  double microseconds; /* for a frame */
  double megabytes;
} Cost;

/* A detector that finds @count objects side by side, of up to 1,000. */
static char *write_model(guint count)
{
  g_autoptr(OmTensor) output = om_tensor_new(OM_TYPE_FLOAT32, OM_SHAPE(1, count, 6), NULL);
  for (guint i = 0; i < count; i++) {
    guint x = i % (WIDTH / CELL) * CELL, y = i / (WIDTH / CELL) * CELL;
    /* The input is an eighth of the frame each way. */
    const float row[] = {x / 8.f, y / 8.f, (x + CELL) / 8.f, (y + CELL) / 8.f, 0.9f, 0};
    memcpy((float *)output->data + 6 * i, row, sizeof row);
  }
  return test_model_constant("detector.om", WIDTH / 8, HEIGHT / 8, output);
}

static TestPipeline *camera_new(const char *model)
{
  TestPipeline *camera = test_pipeline_new(
      "videotestsrc num-buffers=%d pattern=black ! video/x-raw,format=NV12,width=%d,height=%d ! "
      "ominfer model=%s family=yolov10 device=cpu ! omtensordec max-objects=10000 ! omtrack ! "
      "omcount lines=door:0,0.5,1,0.5 zones=left:0,0,0.5,0,0.5,1,0,1 ! ompublish location=/dev/null ! "
      "omoverlay ! fakesink name=fakesink",
      FRAMES, WIDTH, HEIGHT, model);
  gst_element_set_state(camera->pipeline, GST_STATE_PAUSED);
  g_assert_cmpint(gst_element_get_state(camera->pipeline, NULL, NULL, TEST_PATIENCE), ==,
                  GST_STATE_CHANGE_SUCCESS);
  return camera;
}

static void finish_camera(TestPipeline *camera, guint n_objects)
{
  g_assert_true(test_pipeline_wait(camera));
  g_autoptr(GstSample) last = NULL;
  g_object_get(test_pipeline_get(camera, "fakesink"), "last-sample", &last, NULL);
  const OmResults *results = gst_om_buffer_get_results(gst_sample_get_buffer(last));
  g_assert_cmpuint(results->objects->len, ==, n_objects);
  g_assert_cmpuint(om_results_get_object(results, n_objects - 1)->track, >, 0);
}

static Cost get_usage(void)
{
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return (Cost){1e6 * (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) + usage.ru_utime.tv_usec +
                    usage.ru_stime.tv_usec,
                usage.ru_maxrss / 1024.0};
}

/* The time is that of the frames after each stream's first, and the memory what the streams add to a first
 * one, which has loaded the libraries and fonts. */
static Cost measure(Load load)
{
  g_autofree char *model = write_model(load.objects);
  g_autoptr(TestPipeline) first = camera_new(model);
  finish_camera(first, load.objects);
  const Cost idle = get_usage();

  g_autoptr(GPtrArray) cameras = g_ptr_array_new_with_free_func((GDestroyNotify)test_pipeline_free);
  for (guint i = 0; i < load.streams; i++)
    g_ptr_array_add(cameras, camera_new(model));
  const Cost ready = get_usage();
  for (guint i = 0; i < load.streams; i++)
    gst_element_set_state(((TestPipeline *)cameras->pdata[i])->pipeline, GST_STATE_PLAYING);
  for (guint i = 0; i < load.streams; i++)
    finish_camera(cameras->pdata[i], load.objects);
  const Cost done = get_usage();
  return (Cost){(done.microseconds - ready.microseconds) / (load.streams * (FRAMES - 1)),
                done.megabytes - idle.megabytes};
}

static Cost measure_apart(const char *program, Load load)
{
  g_autofree char *streams = g_strdup_printf("%u", load.streams),
                  *objects = g_strdup_printf("%u", load.objects);
  g_autofree char *output = NULL;
  g_autoptr(GSubprocess) child =
      g_subprocess_new(G_SUBPROCESS_FLAGS_STDOUT_PIPE, NULL, program, streams, objects, NULL);
  g_assert_true(child && g_subprocess_communicate_utf8(child, NULL, NULL, &output, NULL, NULL));
  if (!g_subprocess_get_successful(child))
    g_error("%s", output);
  char *figures = g_strrstr(output, "cost ") + strlen("cost ");
  Cost cost;
  cost.microseconds = g_ascii_strtod(figures, &figures);
  cost.megabytes = g_ascii_strtod(figures, NULL);
  g_print("%7u %7u %12.0f %9.1f\n", load.streams, load.objects, cost.microseconds, cost.megabytes);
  return cost;
}

static gboolean compare(const char *what, double ratio, double linear, double tolerance)
{
  gboolean fine = ratio <= tolerance * linear;
  g_print("%-41s %5.2fx, where linear is %gx%s\n", what, ratio, linear, fine ? "" : ": TOO MUCH");
  return fine;
}

int main(int argc, char **argv)
{
  if (argc == 3) {
    const Load load = {g_ascii_strtoull(argv[1], NULL, 10), g_ascii_strtoull(argv[2], NULL, 10)};
    test_gst_init(&argc, &argv);
    const Cost cost = measure(load);
    g_print("cost %f %f\n", cost.microseconds, cost.megabytes);
    return 0;
  }
  g_print("streams objects CPU us/frame memory MB\n");
  const Cost usual = measure_apart(argv[0], (Load){16, 100});
  const Cost streams = measure_apart(argv[0], (Load){160, 100});
  const Cost objects = measure_apart(argv[0], (Load){16, 1000});
  /* With next to no objects, nothing hides what sharing the model costs. */
  const Cost bare = measure_apart(argv[0], (Load){16, 1});
  const Cost bare_streams = measure_apart(argv[0], (Load){160, 1});
  gboolean fine = compare("10x streams: time a frame", streams.microseconds / usual.microseconds, 1,
                          STREAM_TIME_TOLERANCE);
  fine &= compare("10x streams, of one object: time a frame", bare_streams.microseconds / bare.microseconds,
                  1, STREAM_TIME_TOLERANCE);
  fine &= compare("10x streams: memory", streams.megabytes / usual.megabytes, 10, TOLERANCE);
  fine &= compare("10x objects: time a frame", objects.microseconds / usual.microseconds, 10, TOLERANCE);
  fine &= compare("10x objects: memory", objects.megabytes / usual.megabytes, 10, TOLERANCE);
  return !fine;
}
