/* Trained models in real pipelines, against what a reference implementation finds in the same pictures. */
#include "common.h"
#include "gst-pipeline.h"
#include "support.h"

#include <gst/om/meta.h>
#include <gst/video/video.h>
#include <json-glib/json-glib.h>
#include <math.h>
#include <om/npy.h>

typedef enum { RGB, EXACT_NV12, VIDEOCONVERT_NV12 } Source;

typedef struct {
  const char *name, *settings, *still; /* the still on which to run the converted model */
  gboolean converted;                  /* to be run as an .om file too */
  /* Quantised so coarsely that one grey level in a few pixels moves a score by up to 0.18, in the reference
   * too. Halving the chroma makes other boxes win, so it runs from RGB alone. */
  gboolean coarse;
  /* videoconvert rounds down, and that tint takes an object just above the threshold below it. */
  gboolean minds_tint;
  /* One of its objects is nearer to the threshold than its score may stray, and halving the chroma can take
   * it below. From NV12 it is looked for there too. */
  gboolean borderline;
} Detector;

static const Detector detectors[] = {
    {"yolox_nano", "", "street", TRUE},
    {"yunet_n_640", "", "faces", TRUE},
    {"ultraface_rfb320", "", "faces", TRUE},
    {"nanodet_m_320", "", "street", TRUE},
    {"fastestdet", "", "street", TRUE},
    {"yolov5n_fp16", "family=yolov5", "street"},
    {"yolov8n_qdq", "", "street", TRUE, TRUE},
    {"yolov8n_int8", "", "street", .minds_tint = TRUE, .borderline = TRUE},
    {"deimv2_atto", "", "street", TRUE},
    {"yunet_dynamic", "input-size=320x256", "faces", .minds_tint = TRUE},
};

static char *rgb_source(const char *still)
{
  g_autofree char *picture = test_data_path("media/%s.png", still);
  return g_strdup_printf("filesrc location=%s ! pngdec", picture);
}

/* In BT.709 at limited range, with chroma between its pixels. The stills are RGB, with sides that are
 * multiples of 4. */
static char *nv12_source(const char *still)
{
  g_autofree char *source = rgb_source(still);
  g_autoptr(TestPipeline) pipeline = test_pipeline_new("%s ! fakesink name=out", source);
  test_pipeline_run(pipeline);
  GstVideoInfo info;
  g_assert_true(
      gst_video_info_from_caps(&info, gst_sample_get_caps(test_pipeline_sample(pipeline, "out", 0))));
  size_t width = info.width, pixels = width * info.height;
  g_autofree uint8_t *rgb = g_malloc(3 * pixels), *nv12 = g_malloc(pixels * 3 / 2);
  g_autofree double *chroma = g_new0(double, pixels / 2);
  gst_buffer_extract(test_pipeline_buffer(pipeline, "out", 0), 0, rgb, 3 * pixels);
  for (size_t i = 0; i < pixels; i++) {
    double luma = 0.2126 * rgb[3 * i] + 0.7152 * rgb[3 * i + 1] + 0.0722 * rgb[3 * i + 2];
    double *uv = &chroma[i / width / 2 * width + i % width / 2 * 2];
    nv12[i] = (uint8_t)lround(16 + luma * 219 / 255);
    uv[0] += (rgb[3 * i + 2] - luma) / 1.8556 / 4;
    uv[1] += (rgb[3 * i] - luma) / 1.5748 / 4;
  }
  for (size_t i = 0; i < pixels / 2; i++)
    nv12[pixels + i] = (uint8_t)lround(128 + chroma[i] * 224 / 255);
  g_autofree char *path = test_scratch_path("still.nv12");
  g_assert_true(g_file_set_contents(path, (char *)nv12, (gssize)(pixels * 3 / 2), NULL));
  return g_strdup_printf(
      "filesrc location=%s ! rawvideoparse format=nv12 width=%d height=%d colorimetry=bt709 "
      "! capssetter caps=video/x-raw,chroma-site=jpeg",
      path, info.width, info.height);
}

static char *make_source(Source kind, const char *still)
{
  if (kind == EXACT_NV12)
    return nv12_source(still);
  g_autofree char *rgb = rgb_source(still);
  return g_strconcat(rgb, kind == RGB ? NULL : " ! videoconvert ! video/x-raw,format=NV12", NULL);
}

/* @source: (transfer full) */
static OmResults *run(char *source, const char *model, const char *settings, const char *after)
{
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(
      "%s ! ominfer model=%s %s ! omtensordec %s ! fakesink name=out", source, model, settings, after);
  g_free(source);
  test_pipeline_run(pipeline);
  return om_results_copy(gst_om_buffer_get_results(test_pipeline_buffer(pipeline, "out", 0)));
}

/* Returns: (nullable): NULL where the detector finds nothing. */
static JsonNode *load_golden(const char *name, const char *still)
{
  g_autofree char *folder = test_data_path("golden/%s", name);
  g_autofree char *path = g_strdup_printf("%s/%s.json", folder, still);
  g_autofree char *text = NULL;
  return g_file_get_contents(path, &text, NULL, NULL) ? json_from_string(text, NULL) : NULL;
}

static void assert_golden(const OmResults *results, JsonNode *golden, float min_iou, double tolerance)
{
  JsonArray *objects = json_object_get_array_member(json_node_get_object(golden), "objects");
  const double threshold = json_object_get_double_member(json_node_get_object(golden), "threshold");
  guint expected_above = 0, found_above = 0;
  for (guint i = 0; i < json_array_get_length(objects); i++) {
    JsonObject *expected = json_array_get_object_element(objects, i);
    JsonArray *numbers = json_object_get_array_member(expected, "box");
    OmBox box = {json_array_get_double_element(numbers, 0), json_array_get_double_element(numbers, 1),
                 json_array_get_double_element(numbers, 2), json_array_get_double_element(numbers, 3)};
    const OmObject *object, *nearest = NULL;
    for (guint k = 0; (object = om_results_get_object(results, k)); k++)
      if (object->class_id == json_object_get_int_member(expected, "class") &&
          (!nearest || om_box_iou(&object->box, &box) > om_box_iou(&nearest->box, &box)))
        nearest = object;
    g_assert_nonnull(nearest);
    g_assert_cmpfloat(om_box_iou(&nearest->box, &box), >=, min_iou);
    g_assert_cmpfloat(fabs(nearest->score - json_object_get_double_member(expected, "score")), <=, tolerance);
    g_assert_cmpstr(nearest->label, ==, json_object_get_string_member(expected, "label"));
    expected_above += nearest->score >= threshold;
  }
  for (guint k = 0; k < results->objects->len; k++)
    found_above += om_results_get_object(results, k)->score >= threshold;
  g_assert_cmpuint(found_above, ==, expected_above);
}

static char *convert(const char *model)
{
  char *path = test_scratch_path("converted.om");
  const char *command[] = {OMTOOL, "convert", model, "-o", path, NULL};
  int status;
  g_assert_true(g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, NULL,
                             &status, NULL));
  g_assert_cmpint(status, ==, 0);
  return path;
}

static void check_still(const Detector *detector, const char *model, const char *still, Source source)
{
  g_autoptr(JsonNode) golden = load_golden(detector->name, still);
  if (!golden)
    return;
  const double tolerance = detector->coarse ? 0.18 : 0.07,
               below = detector->borderline && source != RGB ? tolerance : 0;
  char number[G_ASCII_DTOSTR_BUF_SIZE];
  g_ascii_dtostr(number, sizeof number,
                 json_object_get_double_member(json_node_get_object(golden), "threshold") - below);
  g_autofree char *threshold = g_strconcat("threshold=", number, NULL);
  g_autoptr(OmResults) results = run(make_source(source, still), model, detector->settings, threshold);
  assert_golden(results, golden, 0.8f, tolerance);
}

static void test_detector(gconstpointer data)
{
  static const char *const stills[] = {"street", "people", "faces", "astronaut"};
  const Detector *detector = data;
  g_autofree char *model = test_data_path("onnx/%s.onnx", detector->name);
  if (!model)
    return;
  g_autofree char *converted = detector->converted ? convert(model) : NULL;
  Source last = detector->coarse ? RGB : detector->minds_tint ? EXACT_NV12 : VIDEOCONVERT_NV12;
  for (guint i = 0; i < G_N_ELEMENTS(stills); i++)
    for (Source source = RGB; source <= last; source++) {
      check_still(detector, model, stills[i], source);
      if (converted && g_str_equal(stills[i], detector->still))
        check_still(detector, converted, stills[i], source);
    }
}

static GstPadProbeReturn add_region(GstPad *pad, GstPadProbeInfo *info, gpointer data)
{
  const OmRect *region = data;
  info->data = gst_buffer_make_writable(info->data);
  gst_buffer_add_video_region_of_interest_meta(info->data, "region", region->x, region->y, region->width,
                                               region->height);
  return GST_PAD_PROBE_OK;
}

/* Runs @name on a region of a still, as a second stage would. Returns: results whose first object is that
 * region */
static OmResults *run_on_region(const char *name, const char *settings, const char *still, OmRect region)
{
  g_autofree char *model = test_data_path("onnx/%s.onnx", name);
  g_autofree char *picture = test_data_path("media/%s.png", still);
  if (!model)
    return NULL;
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(
      "filesrc location=%s ! pngdec ! videoconvert ! ominfer name=infer model=%s region=objects %s "
      "! omtensordec ! fakesink name=out",
      picture, model, settings);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(test_pipeline_get(pipeline, "infer"), "sink");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, add_region, &region, NULL);
  test_pipeline_run(pipeline);
  return om_results_copy(gst_om_buffer_get_results(test_pipeline_buffer(pipeline, "out", 0)));
}

static OmTensor *load_output(const char *name)
{
  g_autofree char *path = test_data_path("golden/%s/output_0.npy", name);
  return om_npy_load(path, NULL);
}

static void test_imagenet(void)
{
  g_autofree char *model = test_data_path("onnx/mobilenetv2_quant.onnx");
  if (!model)
    return;
  g_autoptr(OmResults) results = run(rgb_source("faces"), model, "family=imagenet", "");
  g_assert_cmpint(g_array_index(results->classes, OmClass, 0).class_id, ==, 617);
  g_assert_cmpstr(g_array_index(results->classes, OmClass, 0).label, ==, "lab coat");
}

static void test_text_direction(void)
{
  g_autoptr(OmResults) results =
      run_on_region("ppocr_cls",
                    "family=classifier channel-order=bgr mean=127.5 std=127.5 fit=top-left pad-value=128 "
                    "input-size=192x48",
                    "street", (OmRect){1070, 205, 100, 25});
  if (!results)
    return;
  const OmClass *best = &g_array_index(om_results_get_object(results, 0)->classes, OmClass, 0);
  g_assert_cmpint(best->class_id, ==, 0);
  g_assert_cmpfloat_with_epsilon(best->score, 0.84, 0.03);
}

static void test_digit(void)
{
  /* A dark letter O on a light ground, which the negative deviation inverts. */
  g_autoptr(OmResults) results =
      run_on_region("mnist", "family=classifier mean=171 std=-91", "people", (OmRect){486, 178, 23, 23});
  if (results)
    g_assert_cmpint(g_array_index(om_results_get_object(results, 0)->classes, OmClass, 0).class_id, ==, 0);
}

static void test_embedding(void)
{
  g_autoptr(OmResults) results =
      run_on_region("reid_0288", "family=openvino-reid", "street", (OmRect){44, 224, 176, 440});
  if (!results)
    return;
  g_autoptr(OmTensor) golden = load_output("reid_0288");
  const float *expected = golden->data, *found = om_results_get_object(results, 0)->embedding->data;
  double dot = 0, squares = 0;
  for (int i = 0; i < 256; i++) {
    dot += expected[i] * found[i];
    squares += expected[i] * expected[i];
  }
  g_assert_cmpfloat_with_epsilon(dot / sqrt(squares), 1, 2e-3);
}

static void test_pose(void)
{
  g_autoptr(OmResults) results =
      run_on_region("simplepose", "family=heatmap-pose", "people", (OmRect){200, 265, 206, 275});
  if (!results)
    return;
  g_autoptr(OmTensor) golden = load_output("simplepose");
  const OmObject *person = om_results_get_object(results, 0);
  g_assert_cmpuint(person->keypoints->len, ==, 17);
  /* The head and the shoulders; the legs are out of view. */
  for (size_t joint = 0; joint < 7; joint++) {
    const float *map = (const float *)golden->data + joint * 64 * 48;
    int peak = 0;
    for (int i = 0; i < 64 * 48; i++)
      peak = map[i] > map[peak] ? i : peak;
    int column = peak % 48, row = peak / 48;
    const OmKeypoint *point = &g_array_index(person->keypoints, OmKeypoint, joint);
    g_assert_cmpfloat_with_epsilon(point->x, 200 + column * 206 / 48.0, 4.4);
    g_assert_cmpfloat_with_epsilon(point->y, 265 + row * 275 / 64.0, 4.4);
    g_assert_cmpfloat_with_epsilon(point->score, MIN(map[peak], 1), 0.03);
  }
}

/* Fewer cells differ from the recorded output than a fiftieth of those that are not background. */
static void assert_map(const char *name, const OmMask *map, size_t channels)
{
  g_autoptr(OmTensor) golden = load_output(name);
  size_t cells = om_tensor_count(golden) / channels, marked = 0, wrong = 0;
  g_assert_cmpuint(om_tensor_count(map->pixels), ==, cells);
  for (size_t i = 0; i < cells; i++) {
    const float *values = (const float *)golden->data + i * channels;
    size_t best = channels == 1 && *values > 0.5f;
    for (size_t k = 1; k < channels; k++)
      best = values[k] > values[best] ? k : best;
    marked += best != 0;
    wrong += best != ((const uint8_t *)map->pixels->data)[i];
  }
  g_assert_cmpuint(wrong * 50, <, marked);
}

static void test_segmentation(void)
{
  g_autofree char *model = test_data_path("onnx/deeplabv3_mnv2.onnx");
  if (!model)
    return;
  g_autoptr(OmResults) results = run(rgb_source("street"), model, "family=deeplab", "");
  assert_map("deeplabv3_mnv2", &results->segmentation, 21);
  assert_box(&results->segmentation.area, 0, 0, (float)results->width, (float)results->height);
  g_assert_cmpstr(results->segmentation.labels->pdata[15], ==, "person");
}

static void test_text_map(void)
{
  g_autofree char *model = test_data_path("onnx/ppocr_det.onnx");
  if (!model)
    return;
  g_autoptr(OmResults) results = run(rgb_source("people"), model,
                                     "family=segmentation channel-order=bgr mean=123.675,116.28,103.53 "
                                     "std=58.395,57.12,57.375 input-size=480x288",
                                     "");
  assert_map("ppocr_det", &results->segmentation, 1);
}

static void test_size_follows_the_frame(void)
{
  g_autofree char *model = test_data_path("onnx/yunet_dynamic.onnx");
  if (!model)
    return;
  g_autoptr(JsonNode) golden = load_golden("yunet_n_640", "faces");
  g_autoptr(OmResults) results = run(rgb_source("faces"), model, "", "threshold=0.5");
  assert_golden(results, golden, 0.8f, 0.07);
}

int main(int argc, char **argv)
{
  test_gst_init(&argc, &argv);
  for (guint i = 0; i < G_N_ELEMENTS(detectors); i++) {
    g_autofree char *path = g_strconcat("/golden/", detectors[i].name, NULL);
    g_test_add_data_func(path, &detectors[i], test_detector);
  }
  g_test_add_func("/golden/size-follows-the-frame", test_size_follows_the_frame);
  g_test_add_func("/golden/imagenet", test_imagenet);
  g_test_add_func("/golden/text-direction", test_text_direction);
  g_test_add_func("/golden/digit", test_digit);
  g_test_add_func("/golden/embedding", test_embedding);
  g_test_add_func("/golden/pose", test_pose);
  g_test_add_func("/golden/segmentation", test_segmentation);
  g_test_add_func("/golden/text-map", test_text_map);
  return g_test_run();
}
