/* Streams that share a model. */
#include "rig.h"

#include <support.h>

#define N_STREAMS 8

static gpointer feed(gpointer rig)
{
  rig_push_numbered(rig, 0, 12);
  return NULL;
}

static gboolean streams_share_batches(void)
{
  Rig *rigs[N_STREAMS];
  GThread *threads[N_STREAMS];
  for (guint i = 0; i < N_STREAMS; i++) {
    rigs[i] = rig_new("model=%s batch-size=4 " TEST_RAW, slow_model);
    rigs[i]->tint = 30 * i;
  }
  for (guint i = 0; i < N_STREAMS; i++)
    threads[i] = g_thread_new("feeder", feed, rigs[i]);
  for (guint i = 0; i < N_STREAMS; i++) {
    g_thread_join(threads[i]);
    rig_pull_numbered(rigs[i], 0, 12);
    g_assert_cmpfloat(get_stat(rigs[i]->infer, "max-batch"), <=, 4);
  }
  g_assert_cmpfloat(get_stat(rigs[0]->infer, "streams"), ==, N_STREAMS);
  g_assert_cmpfloat(get_stat(rigs[0]->infer, "shared-runs"), ==, N_STREAMS * 12);
  gboolean shared = get_stat(rigs[0]->infer, "shared-batches") < N_STREAMS * 12;
  for (guint i = 0; i < N_STREAMS; i++)
    rig_free(rigs[i]);
  return shared;
}

static void test_streams_share_batches(void)
{
  TEST_WAIT_UNTIL(streams_share_batches());
}

static double find_largest_batch(guint batch_size)
{
  g_autoptr(Rig) rig = rig_new("model=%s batch-size=%u threads=1 " TEST_RAW, slow_model, batch_size);
  rig_push_numbered(rig, 0, 40);
  rig_pull_numbered(rig, 0, 40);
  if (batch_size) {
    g_assert_cmpfloat(get_stat(rig->infer, "batch-size"), ==, batch_size);
    g_assert_cmpfloat(get_stat(rig->infer, "max-batch"), <=, batch_size);
  }
  return get_stat(rig->infer, "max-batch");
}

static void test_one_stream_batches(void)
{
  TEST_WAIT_UNTIL(find_largest_batch(0) > 1);
  TEST_WAIT_UNTIL(find_largest_batch(2) == 2);
  g_assert_cmpfloat(find_largest_batch(1), ==, 1);
}

/* A frame whose batch never fills still leaves. */
static void test_batch_timeout(void)
{
  g_autoptr(Rig) idle = rig_new("model=%s batch-size=8 batch-timeout=60000 " TEST_RAW, mean_model);
  g_autoptr(Rig) rig = rig_new("model=%s batch-size=8 batch-timeout=1 " TEST_RAW, mean_model);
  for (guint i = 0; i < 3; i++) {
    rig_push_numbered(idle, i, 1);
    rig_push_numbered(rig, i, 1);
    rig_pull_numbered(rig, i, 1);
  }
  g_assert_cmpfloat(get_stat(rig->infer, "max-wait"), <, 30 * GST_SECOND);
}

static char *describe_stream(guint i, const char *model)
{
  static const char *const patterns[] = {"smpte",  "ball",     "pinwheel", "zone-plate kt=20 kx2=30",
                                         "spokes", "gradient", "colors",   "circular"};
  static const char *const formats[] = {"NV12", "I420", "RGB", "YUY2"};
  return g_strdup_printf("videotestsrc num-buffers=3 horizontal-speed=5 pattern=%s ! "
                         "video/x-raw,format=%s,width=%u,height=%u ! ominfer model=%s ! fakesink name=out%u ",
                         patterns[i], formats[i % 4], 161 + 40 * i, 400 - 30 * i, model, i);
}

static void test_same_as_alone(void)
{
  g_autofree char *model = test_data_path("onnx/fastestdet.onnx");
  if (!model)
    return;
  g_autoptr(GString) line = g_string_new(NULL);
  for (guint i = 0; i < N_STREAMS; i++) {
    g_autofree char *stream = describe_stream(i, model);
    g_string_append(line, stream);
  }
  g_autoptr(TestPipeline) together = test_pipeline_new("%s", line->str);
  g_assert_true(test_pipeline_wait(together));
  for (guint i = 0; i < N_STREAMS; i++) {
    g_autofree char *stream = describe_stream(i, model), *sink = g_strdup_printf("out%u", i);
    g_autoptr(TestPipeline) alone = test_pipeline_new("%s", stream);
    test_pipeline_run(alone);
    for (guint frame = 0; frame < 3; frame++) {
      OmTensor *actual = only_tensor_meta(test_pipeline_buffer(together, sink, frame))->tensors->pdata[0];
      OmTensor *expected = only_tensor_meta(test_pipeline_buffer(alone, sink, frame))->tensors->pdata[0];
      g_assert_cmpfloat(test_relative_error(actual, expected), <, 1e-6);
    }
  }
}

static gpointer feed_much(gpointer rig)
{
  rig_push_numbered(rig, 0, 300);
  return NULL;
}

static void test_stalled_neighbours(void)
{
  Rig *rigs[N_STREAMS];
  for (guint i = 0; i < N_STREAMS; i++) {
    rigs[i] = rig_new("model=%s batch-size=4 " TEST_RAW, mean_model);
    rigs[i]->tint = i;
  }
  Rig *paused = rigs[0], *ended = rigs[1], *blocked = rigs[2];
  rig_push_numbered(paused, 0, 1);
  gst_element_set_state(paused->harness->element, GST_STATE_PAUSED);
  rig_push_numbered(ended, 0, 1);
  g_assert_true(gst_harness_push_event(ended->harness, gst_event_new_eos()));
  gulong probe = rig_block(blocked);
  GThread *stuck = g_thread_new("feeder", feed_much, blocked);
  TEST_WAIT_UNTIL(get_stat(blocked->infer, "frames") >= 2);

  for (guint i = 3; i < N_STREAMS; i++)
    rig_push_numbered(rigs[i], 0, 100);
  for (guint i = 3; i < N_STREAMS; i++)
    rig_pull_numbered(rigs[i], 0, 100);
  g_assert_cmpuint(gst_harness_buffers_received(blocked->harness), ==, 0);

  rig_unblock(blocked, probe);
  g_thread_join(stuck);
  rig_pull_numbered(blocked, 0, 300);
  rig_pull_numbered(paused, 0, 1);
  rig_pull_numbered(ended, 0, 1);
  for (guint i = 0; i < N_STREAMS; i++)
    rig_free(rigs[i]);
}

/* The compositor blocks each stream until the other has a frame. */
static void test_compositor(void)
{
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(
      "compositor name=mix ! fakesink name=out "
      "videotestsrc num-buffers=40 ! " RIG_CAPS " ! ominfer model=%s batch-size=8 " TEST_RAW " ! mix. "
      "videotestsrc num-buffers=40 ! " RIG_CAPS " ! ominfer model=%s batch-size=8 " TEST_RAW " ! mix.",
      mean_model, mean_model);
  test_pipeline_run(pipeline);
  g_assert_cmpuint(test_pipeline_count(pipeline, "out"), ==, 40);
}

int main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  g_test_add_func("/streams/share-batches", test_streams_share_batches);
  g_test_add_func("/streams/one-stream-batches", test_one_stream_batches);
  g_test_add_func("/streams/batch-timeout", test_batch_timeout);
  g_test_add_func("/streams/same-as-alone", test_same_as_alone);
  g_test_add_func("/streams/stalled-neighbours", test_stalled_neighbours);
  g_test_add_func("/streams/compositor", test_compositor);
  return g_test_run();
}
