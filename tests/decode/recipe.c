/* Where settings come from, and what a model is fed. */
#include "common.h"

#include <glib/gstdio.h>

#define IMAGE "image:1,3,64,64"
#define DYNAMIC "image:?,3,?,?"
#define YOLOX "output:1,84,9"
#define SETTINGS(...) (&(OmRecipeSettings){__VA_ARGS__})
#define FRAME(w, h, ...) (&(OmFrame){.width = (w), .height = (h), __VA_ARGS__})

static const char *model_path(void)
{
  return write_file("m.om", "");
}

static void set_metadata(OmModelInfo *info, const char *key, const char *value)
{
  g_hash_table_insert(info->metadata, g_strdup(key), g_strdup(value));
}

/* Everything that the recipe decided, on one line; or the error. */
static char *summarise(const OmModelInfo *info, const OmRecipeSettings *settings, const OmFrame *frame)
{
  g_autoptr(GError) error = NULL;
  g_autoptr(OmRecipe) recipe = om_recipe_new(info, model_path(), settings, &error);
  g_autoptr(OmFeed) feed = recipe ? om_feed_new(recipe, frame, &error) : NULL;
  if (!feed)
    return g_strconcat("error: ", error->message, NULL);
  const OmImageFormat *image = &feed->image;
  g_autofree char *shape = om_shape_to_string(&feed->shapes[feed->image_input]);
  GString *text = g_string_new(NULL);
  g_string_printf(text, "%s %s %dx%d %s mean %g,%g std %g,%g %s %g labels", om_recipe_get_family(recipe),
                  shape, image->width, image->height, image->order == OM_ORDER_RGB ? "rgb" : "bgr",
                  image->mean[0], image->mean[2], image->std[0], image->std[2],
                  (const char *[]){"stretch", "letterbox", "top-left", "crop"}[feed->fit], feed->pad_value);
  GPtrArray *labels = om_recipe_get_labels(recipe);
  for (guint i = 0; labels && i < labels->len; i++)
    g_string_append_printf(text, "|%s", (const char *)labels->pdata[i]);
  return g_string_free(g_string_append_c(text, '.'), FALSE);
}

static void expect(const OmModelInfo *info, const OmRecipeSettings *settings, const OmFrame *frame,
                   const char *part)
{
  g_autofree char *summary = summarise(info, settings, frame);
  if (!strstr(summary, part))
    g_error("expected '%s' in '%s'", part, summary);
}

static void expect_of(const char *inputs, const char *outputs, const OmRecipeSettings *settings,
                      const OmFrame *frame, const char *part)
{
  g_autoptr(OmModelInfo) info = make_info(inputs, outputs);
  expect(info, settings, frame, part);
}

static void test_order_of_sources(void)
{
  g_autoptr(OmModelInfo) info = make_info(IMAGE, YOLOX);
  expect(info, NULL, NULL, "yolox [1,3,64,64] 64x64 bgr mean 0,0 std 1,1 top-left 114 labels.");
  set_metadata(info, "om.mean", "1");
  set_metadata(info, "om.std", "2");
  set_metadata(info, "om.pad-value", "3");
  set_metadata(info, "om.labels", "stored\nnames");
  write_file("m.modelinfo", "[modelinfo]\nversion=1.0\nmean=4,5,6\nstd=7\n");
  write_file("labels.txt", "folder");
  expect(info, SETTINGS(.std = "8", .fit = "Crop"), NULL,
         "yolox [1,3,64,64] 64x64 bgr mean 4,6 std 8,8 crop 3 labels|folder.");
  write_file("m.om.modelinfo", "[modelinfo]\nversion=1.2\nchannel-order=rgb\n");
  write_file("m.labels", "own");
  expect(info, NULL, NULL, "rgb mean 1,1 std 2,2 top-left 3 labels|own.");
}

static void test_recognition(void)
{
  static const char *const cases[][3] = {
      {IMAGE, "Concat_9;0;output:1,84,6", "yolox "},
      {IMAGE, "output0:1,252,85", "yolov5 "},
      {IMAGE, "output0:1,84,84", "yolov8 "},
      {IMAGE, "output0:1,116,84 output1:1,32,16,16", "yolov8-seg "},
      {"image:1,3,240,320", "a:1,4420,2 b:1,4420,4", "ultraface "},
      {IMAGE, "a:1,85,4,4", "fastestdet "},
      {"image:1,64,64,3:uint8", "detection_boxes:1,9,4 detection_classes:1,9 detection_scores:1,9", "ssd "},
      {IMAGE, "outputs:1,84,9", "set family, or mean and std"},
      {IMAGE, "output0:1,56,84", "set family, or mean and std"},
      {IMAGE, "output:1,1000", "set family, or mean and std"},
      {IMAGE, "logits:1,300,80 pred_boxes:1,300,4", "set family, or mean and std"},
      {"x:1,80", "y:1,2", "takes no picture"},
  };
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++)
    expect_of(cases[i][0], cases[i][1], NULL, NULL, cases[i][2]);
  expect_of(IMAGE, YOLOX, SETTINGS("raw"), NULL, "raw [1,3,64,64] 64x64 bgr mean 0,0 std 1,1 top-left 114");
  expect_of(IMAGE, "a:1,2", SETTINGS("classifier"), NULL, "not known; set mean and std");
  expect_of(IMAGE, "a:1,2", SETTINGS(.std = "255"), NULL,
            "raw [1,3,64,64] 64x64 rgb mean 0,0 std 255,255 stretch 0");
  expect_of(IMAGE, "a:1,2", SETTINGS(.std = "1", .labels = write_file("two", "a\nb")), NULL, "classifier ");
}

static void test_wrong_settings(void)
{
  static const struct {
    OmRecipeSettings settings;
    const char *message;
  } cases[] = {
      {{.family = "yolo99"}, "family=yolo99 is not valid; use one of raw, yolox"},
      {{.channel_order = "grb"}, "use rgb or bgr"},
      {{.mean = "1,2"}, "mean=1,2 is not valid"},
      {{.mean = "nan"}, "mean=nan is not valid"},
      {{.std = "1,0,1"}, "none of them 0"},
      {{.fit = "zoom"}, "use stretch, letterbox"},
      {{.pad_value = "256"}, "from 0 to 255"},
      {{.input_size = "64"}, "WIDTHxHEIGHT"},
      {{.input_size = "0x64x64"}, "WIDTHxHEIGHT"},
      {{.input_size = "32x32"}, "fixed at [1,3,64,64]"},
      {{.labels = "/nonexistent/labels"}, "cannot read /nonexistent/labels"},
      {{.labels = "/dev/zero"}, "larger than the 16 MiB"},
      {{.input_size = "16385x64"}, "from 1 to 16384"},
  };
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++)
    expect_of(IMAGE, YOLOX, &cases[i].settings, NULL, cases[i].message);
}

static void test_layouts(void)
{
  expect_of("x:?,32,16,3", "y:1", SETTINGS("imagenet"), NULL, "[1,32,16,3] 16x32");
  expect_of("x:3,32,16", "y:1", SETTINGS("imagenet"), NULL, "[3,32,16] 16x32");
  expect_of("x:8,1,28,20:float16", "y:1", SETTINGS("imagenet"), NULL, "[1,1,28,20] 20x28");
  expect_of("x:1,8,8,3:uint8", "y:1", SETTINGS("imagenet"), NULL, "mean 0,0 std 1,1");
  expect_of("x:1,8,8,3:int8", "y:1", NULL, NULL, "mean 128,128 std 1,1");

  g_autoptr(OmModelInfo) info = make_info("x:1,120,64,1:uint8", "y:1");
  OmAipp *aipp = info->inputs[0].aipp = g_new0(OmAipp, 1);
  *aipp = (OmAipp){.format = OM_AIPP_NV12, .source_width = 64, .source_height = 80};
  expect(info, SETTINGS("yolov8"), NULL, "[1,120,64,1] 64x80 rgb mean 0,0 std 1,1 letterbox");
  expect(info, SETTINGS(.std = "255"), NULL, "compiled in as AIPP");
  aipp->format = OM_AIPP_RGB;
  aipp->swap_rb_uv = TRUE;
  expect(info, NULL, NULL, "[1,80,64,3] 64x80 rgb");
  expect(info, SETTINGS("yolov8"), NULL, "64x80 bgr");

  g_autoptr(OmModelInfo) dynamic = make_info("x:1,3,80,64:uint8", "y:1");
  dynamic->inputs[0].aipp = g_memdup2(&(OmAipp){.dynamic = TRUE}, sizeof(OmAipp));
  expect(dynamic, SETTINGS("yolov8"), NULL, "64x80 rgb mean 0,0 std 255,255");
  expect(dynamic, NULL, NULL, "not known");

  write_file("m.modelinfo", "[modelinfo]\nversion=1.0\nmean=114\n");
  expect_of("x:1,8,8,3:int8", "y:1", NULL, NULL, "mean 114,114 std 1,1");
  expect(info, NULL, NULL, "mean 0,0 std 1,1");
}

static void test_dynamic_sizes(void)
{
  const OmRecipeSettings *yunet = SETTINGS("yunet");
  expect_of(DYNAMIC, "y:1", yunet, FRAME(1920, 1080), "[1,3,384,640]");
  expect_of(DYNAMIC, "y:1", yunet, FRAME(1920, 1080, .orientation = OM_ORIENTATION_TURN_LEFT), " 384x640");
  expect_of(DYNAMIC, "y:1", yunet, FRAME(720, 576, .par_n = 64, .par_d = 45), " 640x384");
  expect_of(DYNAMIC, "y:1", yunet, FRAME(9000, 1), " 640x32");
  expect_of(DYNAMIC, "y:1", yunet, NULL, " 640x640");
  expect_of(DYNAMIC, "y:1", SETTINGS("yunet", .input_size = "320X256"), FRAME(9, 9), " 320x256");
  expect_of(DYNAMIC, "y:1", SETTINGS("yolov5"), FRAME(1920, 1080), " 640x640");
  expect_of("x:1,3,48,?", "y:1", SETTINGS(.std = "1"), FRAME(400, 100), " 192x48");
  expect_of(DYNAMIC, "y:1", SETTINGS(.std = "1"), NULL, "set input-size");

  g_autoptr(OmModelInfo) info = make_info("x:1,3,?,?", "y:1");
  info->inputs[0].min = *OM_SHAPE(1, 3, 64, 64);
  info->inputs[0].max = *OM_SHAPE(1, 3, 512, 512);
  expect(info, yunet, FRAME(1920, 1080), " 512x384");
  expect(info, SETTINGS("yunet", .input_size = "32x64"), NULL, "the nearest is 64x64");
  info->gears = g_memdup2((int64_t[]){320, 320, 640, 640, 384, 640}, 6 * sizeof(int64_t));
  info->n_gears = 3;
  info->gear_length = 2;
  for (info->gear_kind = OM_GEARS_IMAGE_SIZE; info->gear_kind <= OM_GEARS_DIMS; info->gear_kind++) {
    expect(info, yunet, FRAME(1920, 1080), " 640x384");
    expect(info, yunet, FRAME(100, 100), " 640x640");
    expect(info, SETTINGS("yunet", .input_size = "320x320"), FRAME(1920, 1080), " 320x320");
    expect(info, SETTINGS("yunet", .input_size = "64x64"), NULL, "one of 320x320, 640x640, 640x384");
  }
}

static void test_further_inputs(void)
{
  g_autoptr(OmModelInfo) info =
      make_info("pixel_mask:?,?,?:int64 image:?,3,2,4 orig_target_sizes:?,2:int64 im_shape:?,2", "y:1");
  g_autoptr(OmRecipe) recipe = om_recipe_new(info, NULL, SETTINGS("deim"), NULL);
  g_autoptr(OmFeed) feed = om_feed_new(recipe, FRAME(640, 480), NULL);
  g_assert_cmpuint(feed->image_input, ==, 1);
  g_assert_null(feed->values[1]);
  g_assert_true(om_shape_equal(&feed->shapes[0], OM_SHAPE(1, 2, 4)));
  g_assert_cmpint(((int64_t *)feed->values[0]->data)[7], ==, 1);
  g_assert_cmpmem(feed->values[2]->data, om_tensor_size(feed->values[2]), ((int64_t[]){4, 2}), 16);
  g_assert_cmpmem(feed->values[3]->data, om_tensor_size(feed->values[3]), ((float[]){2, 4}), 8);
  expect_of(IMAGE " state:1,8", YOLOX, NULL, NULL, "input 'state'");
}

static void test_label_files(void)
{
  static const char *const same[] = {
      "cat\nred fox\n狗",          "\uFEFFcat\r\nred fox\r\n狗\r\n\r\n",
      "cat\rred fox\r狗\r",        "\n  cat\t\n\nred fox\xC2\xA0\n \n狗\xE3\x80\x80\n",
      "0 cat\n1: red fox\n2,狗\n", "cat;red fox;狗\n",
  };
  for (guint i = 0; i < G_N_ELEMENTS(same); i++)
    expect_of(IMAGE, YOLOX, SETTINGS(.labels = write_file("l", same[i])), NULL, "labels|cat|red fox|狗.");
  expect_of(IMAGE, YOLOX, SETTINGS(.labels = write_file("l", "0\n180\n")), NULL, "labels|0|180.");
  expect_of(IMAGE, YOLOX, SETTINGS(.labels = write_file("d.YML", "nc: 2\nnames: [a, b]")), NULL,
            "labels|a|b.");
  expect_of(IMAGE, YOLOX, SETTINGS(.labels = write_file("l", "a\r\nb\r\ncaf\xE9\r\n")), NULL, "line 3 of /");
  expect_of(IMAGE, YOLOX, SETTINGS(.labels = write_file("l", "\n \n")), NULL, "must hold 1 to");
}

static void test_most_labels(void)
{
  g_autoptr(GString) lines = g_string_new(NULL);
  g_autoptr(GString) yaml = g_string_new("names:\n");
  for (int i = 0; i < 100000; i++) {
    g_string_append(lines, "a\n");
    g_string_append(yaml, "- a\n");
  }
  expect_of(IMAGE, YOLOX, SETTINGS(.labels = write_file("l", lines->str)), NULL, "labels|a|a");
  expect_of(IMAGE, YOLOX, SETTINGS(.labels = write_file("l.yaml", yaml->str)), NULL, "labels|a|a");
  g_string_append(lines, "a\n");
  g_string_append(yaml, "- a\n");
  expect_of(IMAGE, YOLOX, SETTINGS(.labels = write_file("l", lines->str)), NULL, "1 to 100000 labels");
  expect_of(IMAGE, YOLOX, SETTINGS(.labels = write_file("l.yaml", yaml->str)), NULL, "100000 items");
}

/* Labels that the process has already cost nothing more. */
static void test_labels_are_bounded(void)
{
  g_autoptr(OmModelInfo) info = make_info(IMAGE, YOLOX);
  for (const char *letter = "aabacdeb"; *letter; letter++) {
    g_autofree char *label = g_strnfill(13 << 20, *letter);
    set_metadata(info, "om.labels", label);
    g_autoptr(GError) error = NULL;
    om_recipe_unref(om_recipe_new(info, NULL, NULL, &error));
    if (*letter == 'e')
      assert_message(error, "64 MiB of different labels");
    else
      g_assert_no_error(error);
  }
}

static void test_modelinfo(void)
{
  static const char *const cases[][2] = {
      {"\xEF\xBB\xBF[ModelInfo]\r\nVersion = 1.0 "
       "\r\ngroup-id=yolo-v8-out\r\nlabels=names.txt\r\n\r\n[other]\r\n"
       "dir=input\r\ndims=1,3,96,128\r\nranges=-1,1; 0,1; 0,255\r\n",
       "yolov8 [1,3,96,128] 128x96 rgb mean 127.5,0 std 127.5,1 letterbox 114 labels|x."},
      {"[modelinfo]\nversion=1.0\nfamily=yunet\nmax-input-size=320x320\nsize-multiple=64\n", " 320x192"},
      {"[modelinfo]\nversion=2.0\n", "only version 1"},
      {"[image]\nranges=0,1\n", "needs a [modelinfo] section"},
      {"[modelinfo]\nversion=1.0\n[image]\nranges=1,1\n", "ranges=1,1 in /"},
      {"[modelinfo]\nversion=1.0\nfit=zoom\n", "fit=zoom in /"},
      {"[modelinfo]\nversion=1.0\nlabels=../names.txt\n", "in the same folder"},
      {"[modelinfo]\n# caf\xE9\n", "line 2 of /"},
      {"words", "m.modelinfo: "},
  };
  write_file("names.txt", "x");
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    write_file("m.modelinfo", cases[i][0]);
    expect_of(DYNAMIC, "y:1", NULL, FRAME(1920, 1080), cases[i][1]);
  }
  write_file("m.modelinfo", "[modelinfo]\nversion=1.0\nfamily=yunet\n");
  expect_of(IMAGE, "y:1", SETTINGS("raw"), NULL, "raw [1,3,64,64] 64x64 bgr mean 0,0 std 1,1 top-left");
}

static void test_ultralytics(void)
{
  g_autoptr(OmModelInfo) info = make_info(DYNAMIC, "output0:?,?,?");
  set_metadata(info, "names", "{1: \"men's\", 0: 'a \\'b\\' \"c\" \\\\', 2: '狗\\xa0x'}");
  set_metadata(info, "stride", "64");
  expect(info, NULL, FRAME(1920, 1080), "yolov5 [1,3,640,640]");
  set_metadata(info, "task", "pose");
  set_metadata(info, "imgsz", "[320, 320]");
  set_metadata(info, "description", "it's: {odd");
  expect(info, SETTINGS("yolo11"), FRAME(1920, 1080), "yolov8-pose [1,3,192,320]");
  expect(info, SETTINGS("raw"), NULL, "std 255,255 letterbox 114 labels|a 'b' \"c\" \\|men's|狗\xC2\xA0x.");
  set_metadata(info, "head", "RTDETRDecoder");
  expect(info, NULL, NULL, "rtdetr ");

  static const char *const files[][2] = {
      {"\xEF\xBB\xBFtask: classify\r\nargs:\r\n  task: x\r\n  deep: {a: [1]}\r\nimgsz:\r\n- 96\r\n- 128\r\n"
       "names:\r\n  0: no\r\n  1: '2'\r\n\r\n",
       "yolov8-cls [1,3,96,128] 128x96 rgb mean 0,0 std 255,255 crop 0 labels|no|2."},
      {"task: detect\nnames:\n  0: a\n  2: b\n", "must name each class from 0 to 1 once"},
      {"task: depth\n", "the task 'depth' in /"},
      {"task: detect\nnames: [a\nb: c: d", "is not valid YAML"},
      {"a: [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]",
       "nests deeper than 32"},
  };
  g_hash_table_remove_all(info->metadata);
  for (guint i = 0; i < G_N_ELEMENTS(files); i++) {
    write_file("metadata.yaml", files[i][0]);
    expect(info, NULL, NULL, files[i][1]);
  }
}

static void test_stored_metadata(void)
{
  g_autoptr(OmModelInfo) info = make_info(IMAGE, "output:1,84,7");
  const char *labels = write_file("labels.txt", "0: 0 km\n1: 1;2\n");
  g_autofree char *before = summarise(info, SETTINGS(.mean = "1,2,3"), NULL);
  g_autoptr(GError) error = NULL;
  g_assert_null(om_recipe_make_metadata(info, NULL, SETTINGS("yunet"), &error));
  assert_message(error, "family yunet needs");
  g_clear_error(&error);
  g_assert_null(om_recipe_make_metadata(info, NULL, SETTINGS(.labels = write_file("one", "a")), &error));
  assert_message(error, "2 classes, but there are 1 labels");

  GHashTable *stored = om_recipe_make_metadata(info, model_path(), SETTINGS(.mean = "1,2,3"), NULL);
  g_unlink(labels);
  g_autoptr(OmModelInfo) converted = make_info(IMAGE, "renamed:1,84,7");
  g_hash_table_unref(converted->metadata);
  converted->metadata = stored;
  expect(converted, NULL, NULL, before);
  expect(converted, SETTINGS("raw"), NULL, "bgr mean 1,3 std 1,1 top-left 114 labels|0 km|1;2.");
  set_metadata(converted, "om.version", "2");
  expect(converted, NULL, NULL, "later release");

  g_autoptr(OmModelInfo) no_picture = make_info("x:4", "y:4");
  g_autoptr(GHashTable) bare = om_recipe_make_metadata(no_picture, NULL, NULL, NULL);
  g_assert_cmpuint(g_hash_table_size(bare), ==, 1);
}

static void test_tensor_ids(void)
{
  static const struct {
    const char *family, *outputs;
    guint output;
    int frame_width;
    const char *id;
  } cases[] = {
      {"yolov8", "a:1,84,84", 0, 64, "yolo-v8-out"},
      {"yolov8", "a:1,84,84", 0, 128, NULL},
      {"yolov8", "a:1,300,6", 0, 64, "yolo-26-end2end-out"},
      {"yolov8-seg", "a:1,116,84 b:1,32,16,16", 1, 64, "yolo-v8-segmentation-out-protos"},
      {"yolov8-seg", "a:1,300,38 b:1,32,16,16", 0, 64, NULL},
      {"yolox", YOLOX, 0, 64, NULL},
      {"ultraface", "a:1,9,2 b:1,9,4", 1, 128, "ssd-mobilenet-v1-variant-1-out-boxes"},
      {"ssd", "num_detections:1 detection_boxes:1,9,4", 0, 128, "generic-variant-1-out-count"},
      {"yolov8-cls", "a:1,9", 0, 128, "classification-generic-softmaxed-out"},
      {"imagenet", "a:1,9", 0, 64, NULL},
  };
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(Rig) rig = rig_new(cases[i].family, 64, 64, cases[i].outputs);
    rig_set_frame(rig, FRAME(cases[i].frame_width, 64));
    OmTensorId id;
    gboolean offered = om_recipe_get_tensor_id(rig->recipe, cases[i].output, &rig->mapping, &id);
    g_assert_cmpstr(offered ? id.id : NULL, ==, cases[i].id);
    g_assert_true(!offered || id.column_major == g_str_has_prefix(id.group, "yolo-v8"));
  }
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/recipe/order-of-sources", test_order_of_sources);
  g_test_add_func("/recipe/recognition", test_recognition);
  g_test_add_func("/recipe/wrong-settings", test_wrong_settings);
  g_test_add_func("/recipe/layouts", test_layouts);
  g_test_add_func("/recipe/dynamic-sizes", test_dynamic_sizes);
  g_test_add_func("/recipe/further-inputs", test_further_inputs);
  g_test_add_func("/recipe/label-files", test_label_files);
  g_test_add_func("/recipe/most-labels", test_most_labels);
  g_test_add_func("/recipe/labels-are-bounded", test_labels_are_bounded);
  g_test_add_func("/recipe/modelinfo", test_modelinfo);
  g_test_add_func("/recipe/ultralytics", test_ultralytics);
  g_test_add_func("/recipe/stored-metadata", test_stored_metadata);
  g_test_add_func("/recipe/tensor-ids", test_tensor_ids);
  return g_test_run();
}
