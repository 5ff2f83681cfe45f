/* Long runs in which memory, threads and descriptors must stay flat. Short by default; `tests/soak/run` gives
 * them their full length, on the CPU and on the AscendCL stand-in. */
#include "gst-models.h"
#include "gst-pipeline.h"

#include <malloc.h>

/* For what libraries cache as they go. A leak of 64 bytes a cycle, or of one a frame, is more. */
#define HEAP_SLACK (256 * 1024)

typedef struct {
  size_t heap;
  guint threads, descriptors;
} Usage;

static guint count_entries(const char *folder)
{
  g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
  guint count = 0;
  while (g_dir_read_name(dir))
    count++;
  return count;
}

static Usage measure(void)
{
  /* A thread of GStreamer's task pool lingers for half a second before it counts as unused. */
  g_usleep(G_USEC_PER_SEC);
  g_thread_pool_stop_unused_threads();
  g_usleep(G_USEC_PER_SEC / 4);
  const struct mallinfo2 heap = mallinfo2();
  return (Usage){heap.uordblks + heap.hblkhd, count_entries("/proc/self/task"),
                 count_entries("/proc/self/fd")};
}

static void assert_flat(Usage before, Usage after)
{
  g_test_message("heap %zu to %zu bytes, threads %u to %u, descriptors %u to %u", before.heap, after.heap,
                 before.threads, after.threads, before.descriptors, after.descriptors);
  g_assert_cmpuint(after.heap, <=, before.heap + HEAP_SLACK);
  g_assert_cmpuint(after.threads, <=, before.threads);
  g_assert_cmpuint(after.descriptors, <=, before.descriptors);
}

/* A detector that always finds one object. */
static char *write_model(void)
{
  static const float found[] = {2, 2, 12, 12, 0.9f, 0};
  g_autoptr(OmTensor) output =
      om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(1, 1, 6), found, sizeof found, NULL);
  return test_model_constant("detector.om", 16, 16, output);
}

static TestPipeline *camera_new(const char *model, int frames)
{
  const char *device = g_getenv("OM_TEST_DEVICE");
  return test_pipeline_new(
      "videotestsrc num-buffers=%d pattern=black ! video/x-raw,format=NV12,width=32,height=32 ! "
      "ominfer model=%s family=yolov10 device=%s ! omtensordec ! omtrack ! "
      "omcount lines=door:0,0.5,1,0.5 ! ompublish location=/dev/null ! omoverlay ! fakesink",
      frames, model, device ? device : "cpu");
}

static void await_frames(TestPipeline *camera, guint64 count)
{
  /* Each ominfer has a name of its own, so that whatever keeps names shows. */
  g_autoptr(GstIterator) all =
      gst_bin_iterate_all_by_element_factory_name(GST_BIN(camera->pipeline), "ominfer");
  g_auto(GValue) infer = G_VALUE_INIT;
  g_assert_cmpint(gst_iterator_next(all, &infer), ==, GST_ITERATOR_OK);
  for (guint64 analysed = 0; analysed < count; g_usleep(10000)) {
    g_autoptr(GstStructure) stats = NULL;
    g_object_get(g_value_get_object(&infer), "stats", &stats, NULL);
    gst_structure_get_uint64(stats, "analysed", &analysed);
    g_assert_null(gst_bus_pop_filtered(GST_ELEMENT_BUS(camera->pipeline), GST_MESSAGE_ERROR));
  }
}

static void test_frames(void)
{
  const guint64 frames = g_test_thorough() ? 1000000 : 4000;
  g_autofree char *model = write_model();
  g_autoptr(TestPipeline) camera = camera_new(model, -1);
  gst_element_set_state(camera->pipeline, GST_STATE_PLAYING);
  await_frames(camera, frames / 20);
  const Usage before = measure();
  await_frames(camera, frames / 20 + frames);
  assert_flat(before, measure());
}

/* Each cycle adds a camera beside one that stays, starts it, stops it in mid-stream or at its end, and
 * removes it. Every tenth cycle the other goes too, so the model is loaded anew. */
static void run_cycles(const char *model, int count)
{
  g_autoptr(TestPipeline) resident = NULL;
  for (int i = 0; i < count; i++) {
    if (i % 10 == 0) {
      g_clear_pointer(&resident, test_pipeline_free);
      resident = camera_new(model, 3);
      g_assert_true(test_pipeline_wait(resident));
    }
    g_autoptr(TestPipeline) camera = camera_new(model, i % 2 ? 5 : -1);
    if (i % 2) {
      test_pipeline_run(camera);
    } else {
      gst_element_set_state(camera->pipeline, GST_STATE_PLAYING);
      g_assert_cmpint(gst_element_get_state(camera->pipeline, NULL, NULL, TEST_PATIENCE), ==,
                      GST_STATE_CHANGE_SUCCESS);
    }
  }
}

static void test_cycles(void)
{
  g_autofree char *model = write_model();
  run_cycles(model, 20);
  const Usage before = measure();
  run_cycles(model, g_test_thorough() ? 5000 : 40);
  assert_flat(before, measure());
}

int main(int argc, char **argv)
{
  test_gst_init(&argc, &argv);
  g_test_add_func("/soak/frames", test_frames);
  g_test_add_func("/soak/cycles", test_cycles);
  const int status = g_test_run();
  /* The leak tracer reports here, by a warning, which is fatal in a test. */
  gst_deinit();
  return status;
}
