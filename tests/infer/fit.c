/* A new model against the settings of the elements downstream, and new settings against the running model. */
#include "rig.h"

#define DETECT "model=%s family=yolov8 "

static const OmBox box = {8, 24, 16, 16};
static char *pets, *more_pets, *faces;

static void set(Rig *rig, const char *name, const char *property, const char *value)
{
  g_autoptr(GstElement) element = gst_bin_get_by_name(GST_BIN(rig->harness->element), name);
  gst_util_set_object_arg(G_OBJECT(element), property, value);
}

static char *write_labels(const char *name, const char *text)
{
  char *path = test_scratch_path(name);
  g_assert_true(g_file_set_contents(path, text, -1, NULL));
  return path;
}

/* Returns: the label of the first object in the next frame, or NULL. */
static const char *find(Rig *rig)
{
  g_autoptr(GstBuffer) output = rig_process(rig, rig_numbered(rig, 0));
  const OmObject *object = om_results_get_object(gst_om_buffer_get_results(output), 0);
  return object ? object->label : NULL;
}

static void assert_quiet(Rig *rig)
{
  g_assert_null(gst_bus_pop_filtered(rig->bus, GST_MESSAGE_WARNING | GST_MESSAGE_ERROR));
}

static void assert_refused(Rig *rig, const char *model, const char *reason)
{
  const char *label = find(rig);
  g_object_set(rig->infer, "model", model, NULL);
  rig_expect_message(rig, GST_MESSAGE_WARNING, reason);
  for (guint i = 0; i < 3; i++)
    g_assert_cmpstr(find(rig), ==, label);
  assert_quiet(rig);
}

static void assert_accepted(Rig *rig, const char *model, const char *label)
{
  find(rig);
  g_object_set(rig->infer, "model", model, NULL);
  TEST_WAIT_UNTIL((assert_quiet(rig), g_strcmp0(find(rig), label) == 0));
  assert_quiet(rig);
}

static void test_labels(void)
{
  g_autofree char *two = write_labels("two", "chat\nchien\n"), *one = write_labels("one", "visage\n");
  g_autoptr(Rig) rig = rig_new(DETECT "! queue ! omtensordec name=decode labels=%s", pets, two);
  assert_refused(rig, faces, "faces.om: it does not fit decode: the model has 1 classes, but there are 2");

  set(rig, "decode", "labels", one);
  g_assert_cmpstr(find(rig), ==, "chat");
  rig_expect_message(rig, GST_MESSAGE_WARNING, "keeping the old settings: the model has 2 classes");
  assert_accepted(rig, faces, "visage");
}

static void test_classes(void)
{
  g_autoptr(Rig) rig = rig_new(DETECT "! omtensordec name=decode classes=cat,dog", pets);
  assert_refused(rig, faces, "it does not fit decode: classes names 'cat'");
  assert_accepted(rig, more_pets, "dog");
}

static void test_raw(void)
{
  g_autoptr(Rig) rig = rig_new(DETECT "! omtensordec", pets);
  g_object_set(rig->infer, "family", "raw", "channel-order", 1, "mean", "0", "std", "1", "fit", 1, NULL);
  assert_refused(rig, mean_model, "no decoder is known");
}

static void test_every_branch(void)
{
  g_autoptr(Rig) rig = rig_new(DETECT "! tee name=t t. ! omtensordec ! fakesink async=false "
                                      "t. ! omtensordec name=choosy classes=cat ! fakesink async=false "
                                      "t. ! omtensordec",
                               pets);
  assert_refused(rig, faces, "it does not fit choosy");
}

/* Each decoder judges only the model that it decodes. */
static void test_other_source(void)
{
  g_autoptr(Rig) rig = rig_new(DETECT "! ominfer " DETECT "! omtensordec name=first source=infer classes=0 "
                                      "! omtensordec classes=face ! omoverlay blur=face",
                               pets, faces);
  assert_accepted(rig, more_pets, "dog");
  set(rig, "first", "classes", "dog");
  assert_refused(rig, faces, "it does not fit first");
}

static void test_second_stage(void)
{
  g_autoptr(Rig) rig =
      rig_new(DETECT "! omtensordec ! ominfer name=next region=objects classes=Dog model=%s " TEST_RAW, pets,
              mean_model);
  assert_refused(rig, faces, "it does not fit next: classes names \"Dog\"");
  assert_accepted(rig, more_pets, "dog");
}

/* Whether a white pixel far from the object is lost. */
static gboolean blurs_whole_frame(Rig *rig)
{
  GstBuffer *input = rig_solid(rig, 0, 0, 0);
  rig_paint(input, &rig->info, (OmRect){31, 0, 1, 1}, 255, 255, 255);
  g_autoptr(GstBuffer) output = rig_process(rig, input);
  return gst_buffer_memcmp(output, 31 * 3, "\xff", 1) != 0;
}

static void test_blur(void)
{
  g_autoptr(Rig) rig =
      rig_new(DETECT "! omtensordec ! omtrack ! omoverlay name=hide draw=false blur=cat", pets);
  assert_refused(rig, faces, "it does not fit hide: blur names \"cat\", which only the old model finds");
  g_assert_false(blurs_whole_frame(rig));

  set(rig, "hide", "blur", "face");
  g_assert_true(blurs_whole_frame(rig));
  rig_expect_message(rig, GST_MESSAGE_WARNING, "blurring whole frames: blur names \"face\"");
  g_assert_true(blurs_whole_frame(rig));
  assert_accepted(rig, faces, "face");
  g_assert_false(blurs_whole_frame(rig));
}

/* The second stage has nothing to run on, which must not excuse a class that the first has lost. */
static void test_blur_beside_an_idle_stage(void)
{
  g_autoptr(Rig) rig = rig_new(DETECT "! omtensordec name=decode ! ominfer region=objects classes=dog " DETECT
                                      "! omtensordec ! omoverlay draw=false blur=cat",
                               pets, faces);
  g_assert_false(blurs_whole_frame(rig));
  set(rig, "decode", "classes", "dog");
  g_assert_true(blurs_whole_frame(rig));
  rig_expect_message(rig, GST_MESSAGE_WARNING, "blurring whole frames: blur names \"cat\"");
  g_assert_true(blurs_whole_frame(rig));
  set(rig, "decode", "classes", "dog,cat");
  g_assert_false(blurs_whole_frame(rig));
  assert_quiet(rig);
}

/* The sink never leaves PAUSED, so frames are stuck in the queue and its thread holds the decoder. */
static void test_stalled_branch(void)
{
  g_autoptr(Rig) rig = rig_new(DETECT "! tee name=t t. ! queue ! omtensordec name=stalled classes=cat "
                                      "! fakesink name=paused async=false t. ! omtensordec",
                               pets);
  g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(rig->harness->element), "paused");
  gst_element_set_state(sink, GST_STATE_PAUSED);
  find(rig);
  assert_refused(rig, faces, "it does not fit stalled");
}

static GstPadProbeReturn hold_trial(GstPad *pad, GstPadProbeInfo *info, gpointer held)
{
  if (GST_QUERY_TYPE((GstQuery *)info->data) != GST_QUERY_CUSTOM)
    return GST_PAD_PROBE_PASS;
  g_atomic_int_set((int *)held, TRUE);
  return GST_PAD_PROBE_OK;
}

static void test_stop_while_the_trial_is_blocked(void)
{
  static const char *const blocked[] = {"infer", "branch"};
  for (guint i = 0; i < G_N_ELEMENTS(blocked); i++) {
    int held = FALSE;
    g_autoptr(Rig) rig = rig_new(DETECT "! queue name=branch ! omtensordec", pets);
    g_autoptr(GstElement) element = gst_bin_get_by_name(GST_BIN(rig->harness->element), blocked[i]);
    find(rig);
    gst_pad_add_probe(element->srcpads->data, GST_PAD_PROBE_TYPE_BLOCK | GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM,
                      hold_trial, &held, NULL);
    g_object_set(rig->infer, "model", more_pets, NULL);
    TEST_WAIT_UNTIL(g_atomic_int_get(&held));
    gst_element_set_state(rig->harness->element, GST_STATE_NULL);
    assert_quiet(rig);
  }
}

static GstPadProbeReturn drop(GstPad *pad, GstPadProbeInfo *info, gpointer user_data)
{
  return GST_QUERY_TYPE((GstQuery *)info->data) == GST_QUERY_CUSTOM ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

/* As when the frames go on in another pipeline, or a setting changes just after the model was accepted. */
static void test_unasked(void)
{
  g_autoptr(Rig) rig = rig_new(DETECT "! omtensordec name=decode ! omoverlay draw=false blur=cat", pets);
  gst_pad_add_probe(rig->infer->srcpads->data, GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM, drop, NULL, NULL);
  g_assert_false(blurs_whole_frame(rig));
  set(rig, "decode", "classes", "unicorn");
  g_assert_cmpstr(find(rig), ==, "cat");
  rig_expect_message(rig, GST_MESSAGE_WARNING, "keeping the old settings");

  g_object_set(rig->infer, "model", faces, NULL);
  TEST_WAIT_UNTIL(g_str_equal(find(rig), "face"));
  rig_expect_message(rig, GST_MESSAGE_WARNING, "keeping the old settings");
  rig_expect_message(rig, GST_MESSAGE_WARNING, "blurring whole frames");
  g_assert_true(blurs_whole_frame(rig));
  assert_quiet(rig);
}

int main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  pets = make_detector_of("pets.om", box, "cat\ndog");
  more_pets = make_detector_of("more-pets.om", box, "dog\ncat\nfish");
  faces = make_detector_of("faces.om", box, "face");
  g_test_add_func("/fit/labels", test_labels);
  g_test_add_func("/fit/classes", test_classes);
  g_test_add_func("/fit/raw", test_raw);
  g_test_add_func("/fit/every-branch", test_every_branch);
  g_test_add_func("/fit/other-source", test_other_source);
  g_test_add_func("/fit/second-stage", test_second_stage);
  g_test_add_func("/fit/blur", test_blur);
  g_test_add_func("/fit/blur-beside-an-idle-stage", test_blur_beside_an_idle_stage);
  g_test_add_func("/fit/stalled-branch", test_stalled_branch);
  g_test_add_func("/fit/stop-while-the-trial-is-blocked", test_stop_while_the_trial_is_blocked);
  g_test_add_func("/fit/unasked", test_unasked);
  return g_test_run();
}
