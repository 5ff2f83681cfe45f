/* omtensordec behind a real ominfer, on models whose outputs are constants. */
#include "common.h"
#include "gst-models.h"
#include "gst-pipeline.h"

#include <gst/om/meta.h>

#define SOURCE "videotestsrc num-buffers=4 ! video/x-raw,format=NV12,width=640,height=320"

static char *detector, *classifier;

/* In a frame of 640x320: two people who overlap by 0.6, a car that reaches into the bar, and a faint dog. */
static void write_models(void)
{
  g_autoptr(Rig) rig = rig_new("yolov8", 64, 64, "output:1,84,84");
  RIG_WRITE(rig, 0, 0, 84, 10, 30, 8, 10, 0.9f);
  RIG_WRITE(rig, 0, 1, 84, 12, 30, 8, 10, 0.8f);
  RIG_WRITE(rig, 0, 2, 84, 40, 20, 10, 10, 0, 0, 0.6f);
  RIG_WRITE(rig, 0, 3, 84, 50, 40, 4, 4);
  RIG_WRITE(rig, 0, 3 + 84 * (4 + 16), 1, 0.2f);
  detector = test_model_constant("detector.om", 64, 64, rig->tensors->pdata[0]);
  g_autofree char *modelinfo = test_scratch_path("detector.modelinfo");
  g_assert_true(g_file_set_contents(modelinfo, "[modelinfo]\nversion=1.0\nfamily=yolov8\n", -1, NULL));
  g_autoptr(OmTensor) scores =
      om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(1, 3), (float[]){0.35f, 0.05f, 0.6f}, 12, NULL);
  classifier = test_model_constant("classifier.om", 16, 16, scores);
}

static void append_classes(GString *text, const GArray *classes)
{
  for (guint i = 0; classes && i < classes->len; i++)
    g_string_append_printf(text, "+%d", g_array_index(classes, OmClass, i).class_id);
}

static void assert_found(GstBuffer *buffer, const char *expected)
{
  const OmResults *results = gst_om_buffer_get_results(buffer);
  g_autoptr(GString) text = g_string_new(NULL);
  const OmObject *object;
  for (guint i = 0; results && (object = om_results_get_object(results, i)); i++) {
    g_string_append_printf(text, "%s%s", i ? " " : "", object->label);
    append_classes(text, object->classes);
  }
  append_classes(text, results ? results->classes : NULL);
  g_assert_cmpstr(text->str, ==, expected);
}

static TestPipeline *detect(const char *rest)
{
  return test_pipeline_new(SOURCE " ! ominfer name=first model=%s %s ! fakesink name=out", detector, rest);
}

static void assert_finds(const char *rest, const char *expected)
{
  g_autoptr(TestPipeline) pipeline = detect(rest);
  test_pipeline_run(pipeline);
  assert_found(test_pipeline_buffer(pipeline, "out", 3), expected);
}

static void test_defaults(void)
{
  g_autoptr(TestPipeline) pipeline = detect("! omtensordec name=decode");
  float threshold, iou_threshold;
  guint max_objects, max_classes;
  char *labels, *classes, *source;
  g_object_get(test_pipeline_get(pipeline, "decode"), "threshold", &threshold, "iou-threshold",
               &iou_threshold, "max-objects", &max_objects, "max-classes", &max_classes, "labels", &labels,
               "classes", &classes, "source", &source, NULL);
  g_assert_true(threshold == 0.3f && iou_threshold == 0.45f && max_objects == 300 && max_classes == 5);
  g_assert_true(!labels && !classes && !source);

  test_pipeline_run(pipeline);
  GstBuffer *buffer = test_pipeline_buffer(pipeline, "out", 0);
  assert_found(buffer, "person car");
  OmResults *results = (OmResults *)gst_om_buffer_get_results(buffer);
  g_assert_cmpstr(assert_object(results, 0, "person", 0.9f, BOX(60, 90, 80, 100))->source, ==, "first");
  assert_object(results, 1, "car", 0.6f, BOX(350, 0, 100, 90));
}

static void test_properties(void)
{
  assert_finds("! omtensordec threshold=0.2", "person car dog");
  assert_finds("! omtensordec threshold=0.95", "");
  assert_finds("! omtensordec iou-threshold=0.7", "person person car");
  assert_finds("! omtensordec max-objects=1", "person");
  assert_finds("! omtensordec threshold=0.1 classes=Dog,2", "car dog");

  g_autoptr(GString) names = g_string_new(NULL);
  for (int i = 0; i < 80; i++)
    g_string_append_printf(names, "類%d\r\n", i);
  g_autofree char *path = test_scratch_path("names");
  g_assert_true(g_file_set_contents(path, names->str, -1, NULL));
  g_autofree char *rest = g_strdup_printf("! omtensordec labels=%s", path);
  assert_finds(rest, "類0 類2");
}

static void test_two_models(void)
{
  static const char *const cases[][2] = {
      {"! omtensordec", "+2+0"},
      {"! omtensordec max-classes=1", "+2"},
      {"! omtensordec source=first", "person car"},
      {"! omtensordec source=first ! omtensordec", "person car+2+0"},
  };
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autofree char *rest = g_strdup_printf("! ominfer model=%s family=imagenet %s", classifier, cases[i][0]);
    assert_finds(rest, cases[i][1]);
  }
}

static void test_second_stage(void)
{
  g_autofree char *rest = g_strdup_printf(
      "! omtensordec ! ominfer model=%s family=imagenet region=objects classes=person ! omtensordec",
      classifier);
  assert_finds(rest, "person+2+0 car");
}

static void test_scaled_before_decoding(void)
{
  g_autoptr(TestPipeline) pipeline = detect("! videoscale ! video/x-raw,width=320,height=160 ! omtensordec");
  test_pipeline_run(pipeline);
  assert_object((OmResults *)gst_om_buffer_get_results(test_pipeline_buffer(pipeline, "out", 0)), 0, "person",
                0.9f, BOX(30, 45, 40, 50));
}

static void test_scaled_to_another_shape(void)
{
  const char *line = "! omtensordec ! ( videoscale add-borders=%s ! queue ) ! "
                     "video/x-raw,width=320,height=320,pixel-aspect-ratio=%s ! omoverlay";
  /* All but the last stretch the picture. */
  static const char *const cases[][2] = {{"false", "1/1"}, {"true", "2/1"}, {"true", "1/1"}};
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autofree char *rest = g_strdup_printf(line, cases[i][0], cases[i][1]);
    g_autoptr(TestPipeline) pipeline = detect(rest);
    if (i == 2 && !GST_CHECK_VERSION(1, 28, 0)) {
      test_pipeline_fail(pipeline, "set add-borders=false");
      continue;
    }
    test_pipeline_run(pipeline);
    assert_object((OmResults *)gst_om_buffer_get_results(test_pipeline_buffer(pipeline, "out", 0)), 0,
                  "person", 0.9f, i == 2 ? BOX(30, 125, 40, 50) : BOX(30, 90, 40, 100));
  }
}

static void test_skipped_frames(void)
{
  g_autoptr(TestPipeline) pipeline = detect("interval=1 ! omtensordec");
  test_pipeline_run(pipeline);
  for (guint i = 0; i < 4; i++)
    assert_found(test_pipeline_buffer(pipeline, "out", i), i % 2 ? "" : "person car");
}

static GstPadProbeReturn raise_threshold(GstPad *pad, GstPadProbeInfo *info, gpointer element)
{
  g_object_set(element, "threshold", 0.7f, NULL);
  return GST_PAD_PROBE_OK;
}

static void test_change_while_playing(void)
{
  g_autoptr(TestPipeline) pipeline = detect("! omtensordec name=decode");
  GstElement *element = test_pipeline_get(pipeline, "decode");
  g_autoptr(GstPad) pad = gst_element_get_static_pad(element, "src");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, raise_threshold, element, NULL);
  test_pipeline_run(pipeline);
  assert_found(test_pipeline_buffer(pipeline, "out", 0), "person car");
  assert_found(test_pipeline_buffer(pipeline, "out", 1), "person");
}

static void test_bad_input(void)
{
  g_autofree char *path = test_scratch_path("two");
  g_assert_true(g_file_set_contents(path, "a\nb\n", -1, NULL));
  g_autofree char *too_few = g_strdup_printf("! omtensordec labels=%s", path);
  const char *cases[][2] = {
      {too_few, "has 80 classes, but there are 2 labels"},
      {"! omtensordec labels=/nonexistent/names", "cannot read /nonexistent/names"},
      {"! omtensordec classes=unicorn", "classes names 'unicorn'"},
      {"! omtensordec source=second", "no ominfer of that name"},
      {"family=raw ! omtensordec", "set family on ominfer"},
      {"family=yunet ! omtensordec", "family yunet needs"},
      {"! omtrack", "put omtensordec before"},
      {"! omcount lines=a:0,0,1,1", "put omtensordec before"},
      {"! videocrop left=100 ! omtensordec", "before ominfer"},
  };
  /* From 1.28 on, videocrop moves metas itself. */
  for (guint i = 0; i < G_N_ELEMENTS(cases) - GST_CHECK_VERSION(1, 28, 0); i++) {
    g_autoptr(TestPipeline) pipeline = detect(cases[i][0]);
    test_pipeline_fail(pipeline, cases[i][1]);
  }
  g_autoptr(TestPipeline) alone = test_pipeline_new(SOURCE " ! omtensordec ! fakesink");
  test_pipeline_fail(alone, "put an ominfer upstream");
}

/* An end-to-end detector that finds class 2, and splits its best places as one with @n_classes does. */
static char *write_end_to_end(int64_t n_classes)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  OmValue *image = om_graph_add_input(graph, "image", OM_TYPE_FLOAT32, OM_SHAPE(1, 3, 64, 64));
  g_autoptr(OmTensor) one = om_tensor_new_copy(OM_TYPE_INT64, OM_SHAPE(1), &(int64_t){1}, 8, NULL);
  g_autoptr(OmTensor) count = om_tensor_new_copy(OM_TYPE_INT64, OM_SHAPE(1), &n_classes, 8, NULL);
  g_autoptr(OmTensor) row =
      om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(1, 1, 6), (float[]){10, 20, 30, 40, 0.9f, 2}, 24, NULL);
  OmValue *constants[] = {om_graph_add_constant(graph, NULL, one), om_graph_add_constant(graph, NULL, count),
                          om_graph_add_constant(graph, NULL, row)};
  OmNode *best = om_graph_add_node(graph, NULL, "TopK", OM_VALUES(image, constants[0]));
  om_node_add_output(best, NULL);
  OmValue *places = om_node_add_output(best, NULL);
  OmValue *classes =
      om_node_add_output(om_graph_add_node(graph, NULL, "Mod", OM_VALUES(places, constants[1])), NULL);
  om_value_declare(classes, OM_TYPE_INT64, OM_SHAPE(1, 3, 64, 1));
  OmNode *cast = om_graph_add_node(graph, NULL, "Cast", OM_VALUES(classes));
  om_node_set_int(cast, "to", OM_TYPE_FLOAT32);
  OmValue *floats = om_node_add_output(cast, NULL);
  OmNode *largest = om_graph_add_node(graph, NULL, "ReduceMax", OM_VALUES(floats));
  om_node_set_int(largest, "keepdims", 0);
  OmValue *scalar = om_node_add_output(largest, NULL);
  OmValue *zero = om_node_add_output(om_graph_add_node(graph, NULL, "Sub", OM_VALUES(scalar, scalar)), NULL);
  OmValue *output =
      om_node_add_output(om_graph_add_node(graph, NULL, "Add", OM_VALUES(constants[2], zero)), "output");
  om_value_declare(output, OM_TYPE_FLOAT32, &row->shape);
  om_graph_add_output(graph, output);
  return test_model_write("end-to-end.om", graph);
}

static void test_names_need_the_class_count(void)
{
  static const struct {
    int in_graph;
    const char *stated, *label;
  } cases[] = {{80, "", "car"}, {3, "", NULL}, {3, "class-count=91", "bicycle"}};
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autofree char *model = write_end_to_end(cases[i].in_graph);
    g_autofree char *modelinfo = test_scratch_path("end-to-end.modelinfo");
    g_autofree char *text = g_strconcat("[modelinfo]\nversion=1.0\n", cases[i].stated, NULL);
    g_assert_true(g_file_set_contents(modelinfo, text, -1, NULL));
    g_autoptr(TestPipeline) pipeline = test_pipeline_new(
        SOURCE " ! ominfer model=%s family=yolov10 ! omtensordec ! fakesink name=out", model);
    test_pipeline_run(pipeline);
    const OmResults *results = gst_om_buffer_get_results(test_pipeline_buffer(pipeline, "out", 0));
    g_assert_cmpstr(om_results_get_object(results, 0)->label, ==, cases[i].label);
  }
}

static void assert_cannot_find(const char *rest, const char *message)
{
  g_autoptr(TestPipeline) pipeline = detect(rest);
  test_pipeline_fail(pipeline, message);
  g_assert_cmpuint(test_pipeline_count(pipeline, "out"), ==, 0);
}

static void test_classes_that_cannot_be_found(void)
{
  assert_cannot_find("! omtensordec threshold=1 ! omoverlay blur=car,persn", "blur names \"persn\"");
  assert_cannot_find("! omtensordec ! omoverlay blur=80", "blur names \"80\"");
  assert_cannot_find("! omtensordec classes=car ! omoverlay blur=person", "blur names \"person\"");
  assert_finds("! omtensordec ! omoverlay blur=79,Dog", "person car");

  g_autofree char *path = test_scratch_path("colours");
  g_assert_true(g_file_set_contents(path, "red\ngreen\nblue\n", -1, NULL));
  g_autofree char *second =
      g_strdup_printf("! omtensordec ! ominfer model=%s family=imagenet region=objects", classifier);
  g_autofree char *misspelt = g_strconcat(second, " classes=persn", NULL);
  assert_cannot_find(misspelt, "classes names \"persn\"");
  g_autofree char *colour = g_strdup_printf("%s ! omtensordec labels=%s ! omoverlay blur=red", second, path);
  assert_cannot_find(colour, "blur names \"red\"");
}

static gboolean is_same_picture(TestPipeline *a, TestPipeline *b)
{
  GstBuffer *first = test_pipeline_buffer(a, "out", 0);
  gsize size = gst_buffer_get_size(first);
  g_autofree guint8 *bytes = g_malloc(size);
  gst_buffer_extract(first, 0, bytes, size);
  return gst_buffer_memcmp(test_pipeline_buffer(b, "out", 0), 0, bytes, size) == 0;
}

/* The second stage never runs, so nothing tells whether it knows the name. */
static void test_blur_in_doubt(void)
{
  const char *line = SOURCE " ! ominfer model=%s ! omtensordec ! ominfer model=%s region=objects classes=dog "
                            "! omtensordec ! omoverlay draw=false blur=%s ! fakesink name=out";
  g_autoptr(TestPipeline) doubt = test_pipeline_new(line, detector, detector, "kar");
  g_autoptr(TestPipeline) all = test_pipeline_new(line, detector, detector, "car,person");
  g_autoptr(TestPipeline) none = test_pipeline_new(line, detector, detector, "cat");
  test_pipeline_run(doubt);
  test_pipeline_run(all);
  test_pipeline_run(none);
  g_assert_true(is_same_picture(doubt, all));
  g_assert_false(is_same_picture(doubt, none));
}

int main(int argc, char **argv)
{
  test_gst_init(&argc, &argv);
  write_models();
  g_test_add_func("/omtensordec/defaults", test_defaults);
  g_test_add_func("/omtensordec/properties", test_properties);
  g_test_add_func("/omtensordec/two-models", test_two_models);
  g_test_add_func("/omtensordec/second-stage", test_second_stage);
  g_test_add_func("/omtensordec/scaled-before-decoding", test_scaled_before_decoding);
  g_test_add_func("/omtensordec/scaled-to-another-shape", test_scaled_to_another_shape);
  g_test_add_func("/omtensordec/skipped-frames", test_skipped_frames);
  g_test_add_func("/omtensordec/change-while-playing", test_change_while_playing);
  g_test_add_func("/omtensordec/bad-input", test_bad_input);
  g_test_add_func("/omtensordec/names-need-the-class-count", test_names_need_the_class_count);
  g_test_add_func("/omtensordec/classes-that-cannot-be-found", test_classes_that_cannot_be_found);
  g_test_add_func("/omtensordec/blur-in-doubt", test_blur_in_doubt);
  return g_test_run();
}
