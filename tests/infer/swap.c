/* Another model while playing. */
#include "rig.h"

#include <unistd.h>

static gboolean is_from(GstBuffer *buffer, int input_width)
{
  return only_tensor_meta(buffer)->mapping.input_width == input_width;
}

/* Keeps frames flowing until the model of @input_width has taken over, and a little longer.
 * Returns: the number of the first frame that it ran on. */
static guint run_until_swapped(Rig *rig, guint *next, int input_width)
{
  guint first = G_MAXUINT;
  for (gint64 since = g_get_monotonic_time(); first == G_MAXUINT || *next < first + 6; test_nap(since)) {
    rig_push_numbered(rig, *next, 3);
    for (guint i = 0; i < 3; i++, (*next)++) {
      g_autoptr(GstBuffer) output = rig_pull(rig);
      g_assert_cmpuint(GST_BUFFER_OFFSET(output), ==, *next);
      assert_own_result(output, 0);
      if (is_from(output, input_width))
        first = MIN(first, *next);
      g_assert_cmpint(is_from(output, input_width), ==, *next >= first);
    }
  }
  return first;
}

static void test_swap(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
  guint next = 0;
  g_object_set(rig->infer, "model", slow_model, NULL);
  guint first = run_until_swapped(rig, &next, 90);
  g_autoptr(GstMessage) message = rig_wait_message(rig, GST_MESSAGE_ELEMENT);
  const GstStructure *news = gst_message_get_structure(message);
  guint64 frame = G_MAXUINT64;
  g_assert_true(gst_structure_has_name(news, "om-model-changed") &&
                gst_structure_get_uint64(news, "frame", &frame));
  g_assert_cmpuint(frame, ==, first);
  g_assert_cmpstr(gst_structure_get_string(news, "model"), ==, slow_model);

  g_object_set(rig->infer, "model", mean_model, NULL);
  run_until_swapped(rig, &next, 16);
}

static void test_latest_wins(void)
{
  g_autofree char *last = test_model_mean("last.om", 20, 20);
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
  for (guint i = 0; i < 20; i++)
    g_object_set(rig->infer, "model", i % 2 ? slow_model : mean_model, NULL);
  g_object_set(rig->infer, "model", last, NULL);
  run_until_swapped(rig, &(guint){0}, 20);
}

static void test_bad_model(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
  g_autofree char *missing = test_scratch_path("missing.om");
  g_object_set(rig->infer, "model", missing, NULL);
  rig_expect_message(rig, GST_MESSAGE_WARNING, "missing.om");
  g_object_set(rig->infer, "model", slow_model, "family", "yolox", NULL);
  rig_expect_message(rig, GST_MESSAGE_WARNING, "keeping the old model");
  g_object_set(rig->infer, "model", NULL, NULL);
  rig_expect_message(rig, GST_MESSAGE_WARNING, "there is no model");
  g_autoptr(GstBuffer) output = rig_process(rig, rig_numbered(rig, 5));
  assert_own_result(output, 0);
  g_assert_true(is_from(output, 16));
}

static void test_file_replaced(void)
{
  g_autofree char *path = test_model_mean("changing.om", 10, 10);
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, path);
  g_assert_cmpint(truncate(path, 10), ==, 0);
  guint next = 0;
  g_assert_cmpuint(run_until_swapped(rig, &next, 10), ==, 0);
  g_free(test_model_mean("changing.om", 12, 12));
  run_until_swapped(rig, &next, 10);
  g_object_set(rig->infer, "model", path, NULL);
  run_until_swapped(rig, &next, 12);
}

/* A model of dynamic size is planned for each shape of frame, long after it was read. */
static void test_file_truncated_before_planning(void)
{
  g_autofree char *path = test_model_identity("dynamic.om", OM_TYPE_FLOAT32, OM_SHAPE(-1, 3, -1, -1));
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, path);
  g_assert_no_errno(truncate(path, 0));
  g_autoptr(GstBuffer) output = rig_process(rig, rig_solid(rig, 77, 0, 0));
  g_assert_cmpfloat(first_output(only_tensor_meta(output))[0], ==, 77);
}

/* The settings come after the model in the call, and the decoder follows. */
static void test_other_architecture(void)
{
  g_autofree char *detector = make_detector("detector.om", (OmBox){16, 16, 32, 16});
  g_autoptr(OmTensor) scores =
      om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(1, 1), (float[]){1}, sizeof(float), NULL);
  g_autofree char *classifier = test_model_constant("classifier.om", 8, 8, scores);
  g_autoptr(Rig) rig = rig_new("model=%s family=yolov8 ! omtensordec", detector);
  g_object_set(rig->infer, "model", classifier, "family", "imagenet", NULL);
  gboolean swapped = FALSE;
  for (gint64 since = g_get_monotonic_time(); !swapped; test_nap(since)) {
    g_autoptr(GstBuffer) output = rig_process(rig, rig_numbered(rig, 0));
    const OmResults *results = gst_om_buffer_get_results(output);
    swapped = is_from(output, 8);
    g_assert_cmpuint(results->objects->len, ==, !swapped);
    g_assert_cmpint(results->classes != NULL, ==, swapped);
    g_assert_null(gst_bus_pop_filtered(rig->bus, GST_MESSAGE_WARNING));
  }
}

static void test_no_decoder(void)
{
  g_autofree char *detector = make_detector("detector.om", (OmBox){16, 16, 32, 16});
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW " family=yolov8 ! omtensordec", detector);
  g_object_set(rig->infer, "model", mean_model, "family", NULL, NULL);
  rig_expect_message(rig, GST_MESSAGE_WARNING, "set family");
  g_autoptr(GstBuffer) output = rig_process(rig, rig_numbered(rig, 0));
  g_assert_cmpuint(gst_om_buffer_get_results(output)->objects->len, ==, 1);
}

static void test_stop_while_loading(void)
{
  for (guint i = 0; i < 10; i++) {
    g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
    g_object_set(rig->infer, "model", slow_model, NULL);
    rig_push_numbered(rig, 0, 2);
    g_usleep(g_test_rand_int_range(0, 3000));
    rig_flush(rig);
    rig_push_numbered(rig, 2, 2);
    gst_element_set_state(rig->harness->element, GST_STATE_NULL);
    g_assert_null(gst_bus_pop_filtered(rig->bus, GST_MESSAGE_ERROR | GST_MESSAGE_WARNING));
  }
}

int main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  g_test_add_func("/swap/between-two-frames", test_swap);
  g_test_add_func("/swap/latest-wins", test_latest_wins);
  g_test_add_func("/swap/bad-model", test_bad_model);
  g_test_add_func("/swap/file-replaced", test_file_replaced);
  g_test_add_func("/swap/file-truncated-before-planning", test_file_truncated_before_planning);
  g_test_add_func("/swap/other-architecture", test_other_architecture);
  g_test_add_func("/swap/no-decoder", test_no_decoder);
  g_test_add_func("/swap/stop-while-loading", test_stop_while_loading);
  return g_test_run();
}
