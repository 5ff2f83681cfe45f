/* Live and late streams: overload, latency and quality of service. */
#include "rig.h"

#include <gst/app/app.h>
#include <gst/check/gsttestclock.h>

static gboolean passes_qos(const char *overload, gboolean live)
{
  g_autoptr(Rig) rig = rig_new("model=%s overload=%s " TEST_RAW, mean_model, overload);
  gst_harness_set_live(rig->harness, live);
  gst_buffer_unref(rig_process(rig, rig_numbered(rig, 0)));
  guint before = gst_harness_upstream_events_received(rig->harness);
  gst_harness_push_upstream_event(rig->harness, gst_event_new_qos(GST_QOS_TYPE_UNDERFLOW, 2, GST_SECOND, 0));
  return gst_harness_upstream_events_received(rig->harness) > before;
}

static void test_qos_events(void)
{
  g_assert_false(passes_qos("auto", FALSE));
  g_assert_true(passes_qos("auto", TRUE));
  g_assert_false(passes_qos("block", TRUE));
  g_assert_true(passes_qos("skip", FALSE));
}

/* At 10000 frames a second every frame is late, and the decoder would drop those that it heard of. */
static void test_late_file(void)
{
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(
      "videotestsrc num-buffers=60 ! video/x-raw,format=RGB,width=32,height=32,framerate=10000/1 ! "
      "videoconvert qos=true ! video/x-raw,format=I420 ! ominfer name=infer model=%s " TEST_RAW
      " ! fakesink name=out sync=true qos=true",
      slow_model);
  test_pipeline_run(pipeline);
  g_assert_cmpuint(test_pipeline_count(pipeline, "out"), ==, 60);
  g_assert_cmpfloat(get_stat(test_pipeline_get(pipeline, "infer"), "analysed"), ==, 60);
}

/* Pushes a burst of frames that are due. Returns: how many were passed over. */
static guint count_overloaded(const char *overload, gboolean live, GstClockTime now)
{
  const guint n_frames = 30;
  g_autoptr(Rig) rig = rig_new("model=%s overload=%s threads=1 batch-size=1 " TEST_RAW, slow_model, overload);
  gst_harness_set_live(rig->harness, live);
  gst_harness_set_time(rig->harness, now);
  rig_push_numbered(rig, 1, n_frames);
  guint overloaded = 0;
  for (guint i = 1; i <= n_frames; i++) {
    g_autoptr(GstBuffer) output = rig_pull(rig);
    const GstOmFrameMeta *facts = gst_om_buffer_get_frame_meta(output, NULL);
    g_assert_cmpuint(GST_BUFFER_OFFSET(output), ==, i);
    g_assert_cmpint(facts->analysed, !=, facts->overloaded);
    g_assert_cmpuint(count_tensor_metas(output), ==, facts->analysed);
    if (facts->analysed)
      assert_own_result(output, 0);
    overloaded += facts->overloaded;
  }
  g_assert_cmpfloat(get_stat(rig->infer, "overloaded"), ==, overloaded);
  g_assert_cmpuint(overloaded, <, n_frames);
  return overloaded;
}

static void test_overload(void)
{
  const GstClockTime late = 100 * GST_SECOND;
  TEST_WAIT_UNTIL(count_overloaded("auto", TRUE, late) > 0);
  TEST_WAIT_UNTIL(count_overloaded("skip", FALSE, late) > 0);
  g_assert_cmpuint(count_overloaded("auto", FALSE, late), ==, 0);
  g_assert_cmpuint(count_overloaded("block", TRUE, late), ==, 0);
  g_assert_cmpuint(count_overloaded("auto", TRUE, 0), ==, 0);
}

static void test_capture_time(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
  gst_harness_set_live(rig->harness, TRUE);
  gst_harness_set_time(rig->harness, 1000 * GST_SECOND);
  gint64 before = g_get_real_time();
  g_autoptr(GstBuffer) output = rig_process(rig, rig_numbered(rig, 0));
  gint64 time = gst_om_buffer_get_frame_meta(output, NULL)->time + 1000 * G_TIME_SPAN_SECOND;
  g_assert_cmpint(time, >=, before);
  g_assert_cmpint(time, <=, g_get_real_time());
}

static void test_latency_query(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s batch-timeout=70 " TEST_RAW, mean_model);
  gst_harness_set_live(rig->harness, TRUE);
  gst_harness_set_upstream_latency(rig->harness, GST_SECOND);
  GstClockTime latency = gst_harness_query_latency(rig->harness);
  g_assert_cmpuint(latency, >, GST_SECOND);
  g_assert_cmpuint(latency, ==, GST_SECOND + (GstClockTime)get_stat(rig->infer, "latency-bound"));

  /* A slower model raises the bound, and the pipeline is told. */
  g_autofree char *slower = test_model_slow_mean("slower.om", 6);
  g_object_set(rig->infer, "model", slower, "batch-timeout", 5000, NULL);
  for (gint64 since = g_get_monotonic_time(); gst_harness_query_latency(rig->harness) == latency;
       test_nap(since))
    gst_buffer_unref(rig_process(rig, rig_numbered(rig, 0)));
  g_autoptr(GstMessage) told = gst_bus_pop_filtered(rig->bus, GST_MESSAGE_LATENCY);
  g_assert_nonnull(told);
  g_assert_cmpuint(gst_harness_query_latency(rig->harness), >, latency);
}

/* Stands in for the time that passes, and for the application: each frame takes as long as the bound allows.
 */
static GstPadProbeReturn take_longest(GstPad *pad, GstPadProbeInfo *info, gpointer user_data)
{
  TestPipeline *pipeline = user_data;
  GstClockTime bound = get_stat(test_pipeline_get(pipeline, "infer"), "latency-bound");
  g_assert_cmpuint(bound, >, 0);
  gst_bin_recalculate_latency(GST_BIN(pipeline->pipeline));
  g_autoptr(GstClock) clock = gst_pipeline_get_pipeline_clock(GST_PIPELINE(pipeline->pipeline));
  /* One nanosecond more than the sink waits for. */
  gst_test_clock_set_time(GST_TEST_CLOCK(clock), GST_BUFFER_PTS(info->data) + bound + 1);
  return GST_PAD_PROBE_OK;
}

static void test_live_sink(void)
{
  g_autoptr(TestPipeline) pipeline =
      test_pipeline_new("appsrc name=in is-live=true format=time min-latency=0 caps=" RIG_CAPS
                        " ! ominfer name=infer model=%s " TEST_RAW
                        " ! fakesink name=out sync=true async=false max-lateness=1000 processing-deadline=0",
                        slow_model);
  g_autoptr(GstClock) clock = gst_test_clock_new();
  gst_pipeline_use_clock(GST_PIPELINE(pipeline->pipeline), clock);
  gst_pad_add_probe(test_pipeline_get(pipeline, "infer")->srcpads->data, GST_PAD_PROBE_TYPE_BUFFER,
                    take_longest, pipeline, NULL);
  gst_element_set_state(pipeline->pipeline, GST_STATE_PLAYING);
  GstAppSrc *source = GST_APP_SRC(test_pipeline_get(pipeline, "in"));
  for (guint i = 0; i < 5; i++) {
    GstBuffer *buffer = gst_buffer_new_wrapped(g_malloc0(32 * 24 * 3), 32 * 24 * 3);
    GST_BUFFER_PTS(buffer) = i * 100 * GST_MSECOND;
    GST_BUFFER_DURATION(buffer) = 1;
    gst_app_src_push_buffer(source, buffer);
    g_assert_true(gst_test_clock_crank(GST_TEST_CLOCK(clock)));
    test_pipeline_sample(pipeline, "out", i);
  }
  g_autoptr(GstStructure) stats = NULL;
  g_object_get(test_pipeline_get(pipeline, "out"), "stats", &stats, NULL);
  guint64 dropped;
  g_assert_true(gst_structure_get_uint64(stats, "dropped", &dropped));
  g_assert_cmpuint(dropped, ==, 0);
}

/* A camera is not held up while its input size is planned. */
static void test_live_dynamic_size(void)
{
  g_autofree char *model = test_model_identity("dynamic.om", OM_TYPE_FLOAT32, OM_SHAPE(-1, 3, -1, -1));
  g_autoptr(Rig) rig = rig_new("model=%s overload=skip " TEST_RAW, model);
  for (guint i = 0;; i++) {
    g_autoptr(GstBuffer) output = rig_process(rig, rig_solid(rig, 9, 9, 9));
    if (gst_om_buffer_get_frame_meta(output, NULL)->analysed) {
      g_assert_cmpuint(i, >, 0);
      g_assert_cmpfloat(first_output(only_tensor_meta(output))[0], ==, 9);
      return;
    }
    g_usleep(1000);
  }
}

static void test_live_unplannable(void)
{
  g_autofree char *model = test_model_for_squares("square.om");
  for (guint live = 0; live < 2; live++) {
    g_autoptr(TestPipeline) pipeline =
        test_pipeline_new("videotestsrc is-live=%u ! video/x-raw,width=128,height=32,framerate=500/1 ! "
                          "ominfer overload=%s model=%s " TEST_RAW " ! fakesink",
                          live, live ? "skip" : "block", model);
    test_pipeline_fail(pipeline, "square.om");
  }
}

int main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  g_test_add_func("/timing/qos-events", test_qos_events);
  g_test_add_func("/timing/late-file", test_late_file);
  g_test_add_func("/timing/overload", test_overload);
  g_test_add_func("/timing/capture-time", test_capture_time);
  g_test_add_func("/timing/latency-query", test_latency_query);
  g_test_add_func("/timing/live-sink", test_live_sink);
  g_test_add_func("/timing/live-dynamic-size", test_live_dynamic_size);
  g_test_add_func("/timing/live-unplannable", test_live_unplannable);
  return g_test_run();
}
