/* Order, events, queries, flushes and state changes of one stream. */
#include "rig.h"

static GstEvent *new_marker(guint number)
{
  return gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM,
                              gst_structure_new("marker", "number", G_TYPE_UINT, number, NULL));
}

static void wait_for_event(Rig *rig, GstEventType type)
{
  for (;;) {
    g_autoptr(GstEvent) event = gst_harness_pull_event(rig->harness);
    g_assert_nonnull(event);
    if (GST_EVENT_TYPE(event) == type)
      return;
  }
}

static void drain(Rig *rig)
{
  g_autoptr(GstQuery) query = gst_query_new_drain();
  gst_pad_peer_query(rig->harness->srcpad, query);
}

static void test_end_drains(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s batch-size=8 batch-timeout=60000 " TEST_RAW, slow_model);
  rig_push_numbered(rig, 0, 11);
  g_assert_true(gst_harness_push_event(rig->harness, gst_event_new_eos()));
  wait_for_event(rig, GST_EVENT_EOS);
  /* A partial batch follows full ones, and its spare rows yield nothing. */
  g_assert_cmpuint(gst_harness_buffers_in_queue(rig->harness), ==, 11);
  rig_pull_numbered(rig, 0, 11);
  g_assert_cmpfloat(get_stat(rig->infer, "runs"), ==, 11);
}

static void test_drain_query(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s batch-timeout=60000 " TEST_RAW, slow_model);
  rig_push_numbered(rig, 0, 5);
  drain(rig);
  g_assert_cmpuint(gst_harness_buffers_in_queue(rig->harness), ==, 5);
}

static guint query_pool_minimum(Rig *rig)
{
  g_autoptr(GstCaps) caps = gst_video_info_to_caps(&rig->info);
  g_autoptr(GstQuery) query = gst_query_new_allocation(caps, TRUE);
  g_assert_true(gst_pad_peer_query(rig->harness->srcpad, query));
  guint size, minimum;
  gst_query_parse_nth_allocation_pool(query, 0, NULL, &size, &minimum, NULL);
  g_assert_cmpuint(size, ==, rig->info.size);
  return minimum;
}

typedef struct {
  Rig *rig;
  guint pushed; /* atomic */
} Feeder;

static gpointer feed_until_refused(gpointer data)
{
  Feeder *feeder = data;
  GstFlowReturn flow;
  while ((flow = gst_harness_push(feeder->rig->harness, rig_numbered(feeder->rig, feeder->pushed))) ==
         GST_FLOW_OK)
    g_atomic_int_inc(&feeder->pushed);
  return GINT_TO_POINTER(flow);
}

/* The allocation query asks for as many buffers as the element holds at most, and a flush lets them go. */
static void test_allocation_query(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
  rig_push_numbered(rig, 0, 3);
  guint held = query_pool_minimum(rig);
  g_assert_cmpuint(gst_harness_buffers_in_queue(rig->harness), ==, 3);
  rig_pull_numbered(rig, 0, 3);

  gulong probe = rig_block(rig);
  Feeder feeder = {rig};
  GThread *thread = g_thread_new("feeder", feed_until_refused, &feeder);
  TEST_WAIT_UNTIL((guint)g_atomic_int_get(&feeder.pushed) >= held);
  g_usleep(20000);
  g_assert_true(gst_harness_push_event(rig->harness, gst_event_new_flush_start()));
  g_assert_cmpint(GPOINTER_TO_INT(g_thread_join(thread)), ==, GST_FLOW_FLUSHING);
  g_assert_cmpuint(feeder.pushed, ==, held);

  rig_flush(rig);
  rig_unblock(rig, probe);
  rig_push_numbered(rig, 500, 3);
  rig_pull_numbered(rig, 500, 3);
}

/* A pool that is smaller than a batch, and cannot grow. */
static void test_four_buffer_pool(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s batch-size=8 " TEST_RAW, slow_model);
  g_autoptr(GstBufferPool) pool = gst_buffer_pool_new();
  GstStructure *config = gst_buffer_pool_get_config(pool);
  gst_buffer_pool_config_set_params(config, NULL, rig->info.size, 4, 4);
  g_assert_true(gst_buffer_pool_set_config(pool, config));
  g_assert_true(gst_buffer_pool_set_active(pool, TRUE));
  for (guint i = 0; i < 20; i++) {
    if (i >= 4)
      rig_pull_numbered(rig, i - 4, 1);
    GstBuffer *buffer;
    g_assert_cmpint(gst_buffer_pool_acquire_buffer(pool, &buffer, NULL), ==, GST_FLOW_OK);
    rig_paint(buffer, &rig->info, (OmRect){0, 0, rig->info.width, rig->info.height}, i, 0, 0);
    GST_BUFFER_OFFSET(buffer) = i;
    rig_push(rig, buffer);
  }
  rig_pull_numbered(rig, 16, 4);
  g_assert_true(gst_buffer_pool_set_active(pool, FALSE));
}

static void test_kept_buffers(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
  rig_push_numbered(rig, 0, 600);
  drain(rig);
  rig_pull_numbered(rig, 0, 600);
}

static void test_caps_survive_flush(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
  gulong probe = rig_block(rig);
  rig_push_numbered(rig, 0, 1);
  rig_set_caps(rig, "video/x-raw,format=RGB,width=50,height=10");
  rig_flush(rig);
  rig_unblock(rig, probe);
  rig_push_numbered(rig, 1, 1);
  rig_pull_numbered(rig, 1, 1);
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(rig->harness->sinkpad);
  GstVideoInfo info;
  g_assert_true(gst_video_info_from_caps(&info, caps));
  g_assert_cmpint(info.width, ==, 50);
}

static void test_flushing_seeks(void)
{
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(
      "videotestsrc ! " RIG_CAPS " ! ominfer model=%s interval=3 " TEST_RAW " ! fakesink name=out",
      slow_model);
  gst_element_set_state(pipeline->pipeline, GST_STATE_PLAYING);
  test_pipeline_sample(pipeline, "out", 0);
  for (guint i = 0; i < 10; i++) {
    g_assert_true(
        gst_element_seek_simple(pipeline->pipeline, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, i * GST_SECOND));
    gst_element_get_state(pipeline->pipeline, NULL, NULL, TEST_PATIENCE);
    g_usleep(g_test_rand_int_range(0, 3000));
  }
  const GstClockTime start = 100000 * GST_SECOND;
  g_assert_true(gst_element_seek(pipeline->pipeline, 1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                                 GST_SEEK_TYPE_SET, start, GST_SEEK_TYPE_SET,
                                 start + 9 * RIG_FRAME_TIME - 1));
  test_pipeline_run(pipeline);
  guint first = test_pipeline_count(pipeline, "out") - 9;
  for (guint i = 0; i < 9; i++) {
    GstBuffer *buffer = test_pipeline_buffer(pipeline, "out", first + i);
    g_assert_cmpuint(GST_BUFFER_PTS(buffer), ==, start + i * RIG_FRAME_TIME);
    g_assert_cmpuint(count_tensor_metas(buffer), ==, i % 4 == 0);
  }
}

static void test_state_changes(void)
{
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(
      "videotestsrc num-buffers=30 ! " RIG_CAPS " ! ominfer name=infer model=%s " TEST_RAW " ! fakesink",
      mean_model);
  for (guint i = 0; i < 100; i++) {
    GstState state = g_test_rand_int_range(GST_STATE_NULL, GST_STATE_PLAYING + 1);
    g_assert_cmpint(gst_element_set_state(pipeline->pipeline, state), !=, GST_STATE_CHANGE_FAILURE);
    g_usleep(g_test_rand_int_range(0, 1500));
  }
  gst_element_set_state(pipeline->pipeline, GST_STATE_NULL);
  test_pipeline_run(pipeline);
  g_assert_cmpfloat(get_stat(test_pipeline_get(pipeline, "infer"), "analysed"), ==, 30);
}

static void test_downstream_failure(void)
{
  g_autoptr(TestPipeline) early = test_pipeline_new("videotestsrc ! " RIG_CAPS " ! ominfer model=%s " TEST_RAW
                                                    " ! identity error-after=3 ! fakesink",
                                                    mean_model);
  test_pipeline_fail(early, "Failed after iterations");
  /* The source may have finished before the first frame leaves. */
  g_autoptr(TestPipeline) unlinked =
      test_pipeline_new("videotestsrc num-buffers=1 ! " RIG_CAPS " ! ominfer model=%s " TEST_RAW, slow_model);
  test_pipeline_fail(unlinked, "Internal data stream error");
}

/* The cause comes first. As with GStreamer's own elements, the source then reports too, and ends the stream.
 */
static void check_failure(const char *element, const char *cause)
{
  g_autoptr(TestPipeline) pipeline =
      test_pipeline_new("videotestsrc name=source ! " RIG_CAPS " ! %s ! fakesink async=false", element);
  g_assert_false(test_pipeline_wait(pipeline));
  g_assert_nonnull(strstr(pipeline->errors->pdata[0], cause));
  g_autoptr(GstMessage) next =
      gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline->pipeline), TEST_PATIENCE, GST_MESSAGE_ERROR);
  g_assert_nonnull(next);
  g_assert_cmpstr(GST_MESSAGE_SRC_NAME(next), ==, "source");
}

static void test_failure_reaches_the_source(void)
{
  check_failure("omtensordec", "no tensors");
  g_autofree char *model = test_model_for_squares("square.om");
  for (guint skips = 0; skips < 2; skips++) {
    g_autofree char *element =
        g_strdup_printf("ominfer model=%s overload=%s " TEST_RAW, model, skips ? "skip" : "block");
    check_failure(element, "square.om");
  }
}

static void test_downstream_end(void)
{
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(
      "videotestsrc ! " RIG_CAPS " ! ominfer model=%s " TEST_RAW " ! identity eos-after=5 ! fakesink",
      mean_model);
  test_pipeline_run(pipeline);
}

static void test_caps_are_downstreams(void)
{
  g_autoptr(TestPipeline) pipeline =
      test_pipeline_new("videotestsrc num-buffers=1 ! ominfer model=%s " TEST_RAW
                        " ! video/x-raw,format=YUY2,width=50 ! fakesink name=out",
                        mean_model);
  test_pipeline_run(pipeline);
  g_assert_cmpint(only_tensor_meta(test_pipeline_buffer(pipeline, "out", 0))->frame_width, ==, 50);
}

/* What has come out so far, checked as it comes. Frames and markers draw their numbers from one count. */
typedef struct {
  guint next; /* atomic: the number that is due */
  int width;  /* of the latest caps */
} Watch;

static void see_number(Watch *watch, guint number)
{
  g_assert_cmpuint(number, ==, (guint)g_atomic_int_get(&watch->next));
  g_atomic_int_set(&watch->next, number + 1);
}

static GstPadProbeReturn watch_output(GstPad *pad, GstPadProbeInfo *info, gpointer user_data)
{
  Watch *watch = user_data;
  if (info->type & GST_PAD_PROBE_TYPE_BUFFER) {
    see_number(watch, GST_BUFFER_OFFSET(info->data));
    assert_own_result(info->data, 0);
    g_assert_cmpint(only_tensor_meta(info->data)->frame_width, ==, watch->width);
    return GST_PAD_PROBE_DROP;
  }
  GstEvent *event = info->data;
  guint number;
  if (gst_event_has_name(event, "marker") &&
      gst_structure_get_uint(gst_event_get_structure(event), "number", &number))
    see_number(watch, number);
  if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) {
    GstCaps *caps;
    gst_event_parse_caps(event, &caps);
    gst_structure_get_int(gst_caps_get_structure(caps, 0), "width", &watch->width);
  }
  return GST_PAD_PROBE_OK;
}

static void begin_stream(Rig *rig)
{
  g_assert_true(gst_harness_push_event(rig->harness, gst_event_new_stream_start("again")));
  rig_set_caps(rig, "video/x-raw,format=RGB,width=%d,height=8", g_test_rand_int_range(1, 64));
}

static void restart(Rig *rig)
{
  g_assert_cmpint(gst_element_set_state(rig->harness->element, GST_STATE_READY), ==,
                  GST_STATE_CHANGE_SUCCESS);
  g_assert_true(gst_pad_set_active(rig->harness->srcpad, FALSE) &&
                gst_pad_set_active(rig->harness->srcpad, TRUE));
  gst_harness_play(rig->harness);
  begin_stream(rig);
}

static void take_random_step(Rig *rig, Watch *watch, guint *next)
{
  int step = g_test_rand_int_range(0, 100);
  if (step < 70) {
    rig_push_numbered(rig, (*next)++, 1);
  } else if (step < 80) {
    g_assert_true(gst_harness_push_event(rig->harness, new_marker((*next)++)));
  } else if (step < 86) {
    rig_set_caps(rig, "video/x-raw,format=RGB,width=%d,height=8", g_test_rand_int_range(1, 64));
  } else if (step < 90) {
    g_usleep(g_test_rand_int_range(0, 500));
  } else if (step < 92) {
    drain(rig);
    g_assert_cmpuint(g_atomic_int_get(&watch->next), ==, *next);
  } else if (step < 93) {
    g_assert_true(gst_harness_push_event(rig->harness, gst_event_new_eos()));
    wait_for_event(rig, GST_EVENT_EOS);
    g_assert_cmpuint(g_atomic_int_get(&watch->next), ==, *next);
    begin_stream(rig);
  } else {
    /* These drop what is on its way, and nothing from before may come after them. */
    (step < 99 ? rig_flush : restart)(rig);
    g_atomic_int_set(&watch->next, *next);
  }
}

static void test_random_schedule(void)
{
  for (guint round = 0; round < 6; round++) {
    Watch watch = {0};
    g_autoptr(Rig) rig =
        rig_new("model=%s batch-size=%d batch-timeout=%d " TEST_RAW, round ? mean_model : slow_model,
                g_test_rand_int_range(0, 6), g_test_rand_int_range(0, 3));
    drain(rig);
    watch.width = rig->info.width;
    gst_pad_add_probe(rig->harness->sinkpad, GST_PAD_PROBE_TYPE_DATA_DOWNSTREAM, watch_output, &watch, NULL);
    guint next = 0;
    for (guint i = 0; i < (round ? 600 : 100); i++)
      take_random_step(rig, &watch, &next);
    drain(rig);
    g_assert_cmpuint(watch.next, ==, next);
  }
}

int main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  g_test_add_func("/flow/end-drains", test_end_drains);
  g_test_add_func("/flow/drain-query", test_drain_query);
  g_test_add_func("/flow/allocation-query", test_allocation_query);
  g_test_add_func("/flow/four-buffer-pool", test_four_buffer_pool);
  g_test_add_func("/flow/kept-buffers", test_kept_buffers);
  g_test_add_func("/flow/caps-survive-flush", test_caps_survive_flush);
  g_test_add_func("/flow/flushing-seeks", test_flushing_seeks);
  g_test_add_func("/flow/state-changes", test_state_changes);
  g_test_add_func("/flow/downstream-failure", test_downstream_failure);
  g_test_add_func("/flow/failure-reaches-the-source", test_failure_reaches_the_source);
  g_test_add_func("/flow/downstream-end", test_downstream_end);
  g_test_add_func("/flow/caps-are-downstreams", test_caps_are_downstreams);
  g_test_add_func("/flow/random-schedule", test_random_schedule);
  return g_test_run();
}
