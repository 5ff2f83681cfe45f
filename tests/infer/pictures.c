/* Formats, sizes, layouts and orientations of the video that goes into ominfer. */
#include "rig.h"

/* Returns: (transfer full): the frame as gst-video converts it. */
static GstBuffer *convert(GstBuffer *input, const GstVideoInfo *input_info, const GstVideoInfo *info)
{
  GstBuffer *buffer = gst_buffer_new_wrapped(g_malloc0(info->size), info->size);
  GstVideoFrame from, to;
  g_assert_true(gst_video_frame_map(&from, input_info, input, GST_MAP_READ));
  g_assert_true(gst_video_frame_map(&to, info, buffer, GST_MAP_WRITE));
  GstVideoConverter *converter = gst_video_converter_new(input_info, info, NULL);
  gst_video_converter_frame(converter, &from, &to);
  gst_video_converter_free(converter);
  gst_video_frame_unmap(&from);
  gst_video_frame_unmap(&to);
  return buffer;
}

/* Returns: (transfer full): a frame that has this colour in @part, and is black elsewhere. */
static GstBuffer *draw(Rig *rig, OmRect part, guint8 red, guint8 green, guint8 blue)
{
  GstVideoInfo info;
  gst_video_info_set_format(&info, GST_VIDEO_FORMAT_RGB, rig->info.width, rig->info.height);
  info.fps_n = rig->info.fps_n;
  g_autoptr(GstBuffer) rgb = gst_buffer_new_allocate(NULL, info.size, NULL);
  gst_buffer_memset(rgb, 0, 0, info.size);
  rig_paint(rgb, &info, part, red, green, blue);
  return convert(rgb, &info, &rig->info);
}

static GstBuffer *fill(Rig *rig, guint8 red, guint8 green, guint8 blue)
{
  return draw(rig, (OmRect){0, 0, rig->info.width, rig->info.height}, red, green, blue);
}

static void add_crop(GstBuffer *buffer, OmRect part)
{
  GstVideoCropMeta *crop = gst_buffer_add_video_crop_meta(buffer);
  crop->x = part.x;
  crop->y = part.y;
  crop->width = part.width;
  crop->height = part.height;
}

static void check_format(Rig *rig, const char *name)
{
  rig_set_caps(rig, "video/x-raw,format=%s,width=192,height=64", name);
  const GstVideoFormatInfo *format = rig->info.finfo;
  gboolean grey = GST_VIDEO_FORMAT_INFO_IS_GRAY(format);
  /* The palette is a cube of these steps. */
  const guint8 red = 204, green = grey ? red : 102, blue = grey ? red : 51;
  GstBuffer *input = draw(rig, (OmRect){96, 16, 96, 48}, red, green, blue);
  if (GST_VIDEO_FORMAT_INFO_HAS_PALETTE(format)) {
    gsize size;
    gconstpointer palette = gst_video_format_get_palette(format->format, &size);
    gst_buffer_fill(input, rig->info.offset[1], palette, size);
  }
  add_crop(input, (OmRect){113, 29, 70, 30});
  g_autoptr(GstBuffer) output = rig_process(rig, input);
  assert_mean(only_tensor_meta(output), red, green, blue, format->depth[0] < 8 ? 9 : 3.5f);
}

static void test_every_format(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
  g_autoptr(GstCaps) caps = gst_pad_get_pad_template_caps(rig->infer->sinkpads->data);
  const GValue *formats = gst_structure_get_value(gst_caps_get_structure(caps, 0), "format");
  g_assert_cmpuint(gst_value_list_get_size(formats), >, 90);
  for (guint i = 0; i < gst_value_list_get_size(formats); i++)
    check_format(rig, g_value_get_string(gst_value_list_get_value(formats, i)));
}

static void test_sizes(void)
{
  static const int sizes[][2] = {{1000, 563}, {563, 1000}, {321, 241}, {1, 1}, {2, 500}, {500, 1}};
  static const char *const formats[] = {"RGB", "NV12", "I420", "YUY2", "I420_10LE"};
  g_autofree char *model = test_model_identity("wide.om", OM_TYPE_FLOAT32, OM_SHAPE(1, 3, 40, 64));
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW " fit=letterbox pad-value=7", model);
  for (guint i = 0; i < G_N_ELEMENTS(sizes) * G_N_ELEMENTS(formats); i++) {
    const int *size = sizes[i % G_N_ELEMENTS(sizes)];
    rig_set_caps(rig, "video/x-raw,format=%s,width=%d,height=%d", formats[i / G_N_ELEMENTS(sizes)], size[0],
                 size[1]);
    g_autoptr(GstBuffer) output = rig_process(rig, fill(rig, 200, 100, 50));
    const GstOmTensorMeta *meta = only_tensor_meta(output);
    const OmRect *content = &meta->mapping.content;
    double scale = MIN(64.0 / size[0], 40.0 / size[1]);
    g_assert_cmpfloat_with_epsilon(content->width, size[0] * scale, 1);
    g_assert_cmpfloat_with_epsilon(content->height, size[1] * scale, 1);
    for (int y = 0; y < 40; y++)
      for (int x = 0; x < 64; x++) {
        gboolean inside = x >= content->x && x < content->x + content->width && y >= content->y &&
                          y < content->y + content->height;
        g_assert_cmpfloat_with_epsilon(first_output(meta)[y * 64 + x], inside ? 200 : 7, 3.5);
      }
  }
}

/* As a hardware decoder stores 1080p. */
static void test_padded_planes(void)
{
  g_autofree char *model = test_model_identity("large.om", OM_TYPE_FLOAT32, OM_SHAPE(1, 3, 1080, 64));
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, model);
  rig_set_caps(rig, "video/x-raw,format=NV12,width=1920,height=1080");
  g_autoptr(GstBuffer) tight = draw(rig, (OmRect){700, 300, 1220, 780}, 200, 100, 50);

  const gsize size = 2048 * 1088 * 3 / 2;
  guint32 *noise = g_malloc(size);
  for (gsize i = 0; i < size / 4; i++)
    noise[i] = g_test_rand_int();
  GstBuffer *padded = gst_buffer_new_wrapped(noise, size);
  gst_buffer_add_video_meta_full(padded, 0, GST_VIDEO_FORMAT_NV12, 1920, 1080, 2, (gsize[4]){0, 2048 * 1088},
                                 (int[4]){2048, 2048});
  GstVideoFrame from, to;
  g_assert_true(gst_video_frame_map(&from, &rig->info, tight, GST_MAP_READ));
  g_assert_true(gst_video_frame_map(&to, &rig->info, padded, GST_MAP_WRITE));
  g_assert_true(gst_video_frame_copy(&to, &from));
  gst_video_frame_unmap(&from);
  gst_video_frame_unmap(&to);

  g_autoptr(GstBuffer) expected = rig_process(rig, gst_buffer_ref(tight));
  g_autoptr(GstBuffer) actual = rig_process(rig, padded);
  const gsize bytes = sizeof(float) * 3 * 1080 * 64;
  g_assert_cmpmem(first_output(only_tensor_meta(actual)), bytes, first_output(only_tensor_meta(expected)),
                  bytes);
  g_assert_cmpfloat_with_epsilon(first_output(only_tensor_meta(actual))[1080 * 64 - 1], 200, 3);
}

/* The streams differ only in their colorimetry, and go into the same batches. */
static void test_colorimetry(void)
{
  static const char *const kinds[] = {"bt601", "bt709", "bt2020", "1:4:0:0", "1:3:0:0"};
  Rig *rigs[G_N_ELEMENTS(kinds)];
  for (guint i = 0; i < G_N_ELEMENTS(kinds); i++) {
    rigs[i] = rig_new("model=%s " TEST_RAW, slow_model);
    rig_set_caps(rigs[i], "video/x-raw,format=NV12,width=32,height=32,colorimetry=%s", kinds[i]);
  }
  GstBuffer *frames[G_N_ELEMENTS(kinds)];
  for (guint i = 0; i < G_N_ELEMENTS(kinds); i++)
    frames[i] = fill(rigs[i], 30, 220, 60);
  for (guint i = 0; i < 4 * G_N_ELEMENTS(kinds); i++)
    rig_push(rigs[i % G_N_ELEMENTS(kinds)], gst_buffer_ref(frames[i % G_N_ELEMENTS(kinds)]));
  g_assert_cmpfloat(get_stat(rigs[0]->infer, "streams"), ==, (int)G_N_ELEMENTS(kinds));
  for (guint i = 0; i < G_N_ELEMENTS(kinds); i++) {
    for (guint frame = 0; frame < 4; frame++) {
      g_autoptr(GstBuffer) output = rig_pull(rigs[i]);
      assert_mean(only_tensor_meta(output), 30, 220, 60, 3.5f);
    }
    gst_buffer_unref(frames[i]);
    rig_free(rigs[i]);
  }
}

static void test_pixel_aspect_ratio(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW " fit=letterbox pad-value=0", mean_model);
  rig_set_caps(rig, "video/x-raw,format=RGB,width=32,height=32,pixel-aspect-ratio=2/1");
  g_autoptr(GstBuffer) output = rig_process(rig, rig_solid(rig, 100, 100, 100));
  g_assert_cmpint(only_tensor_meta(output)->mapping.placed.height, ==, 8);
  assert_mean(only_tensor_meta(output), 50, 50, 50, 0.01f);
}

static void test_orientation(void)
{
  static const struct {
    const char *tag;
    int x, y; /* where the stored pixel (1, 0) of 4x4 ends up */
  } cases[] = {{"rotate-90", 3, 1},     {"rotate-180", 2, 3},      {"rotate-270", 0, 2},
               {"flip-rotate-0", 2, 0}, {"flip-rotate-180", 1, 3}, {"rotate-0", 1, 0}};
  g_autofree char *model = test_model_identity("small.om", OM_TYPE_FLOAT32, OM_SHAPE(1, 3, 8, 8));
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, model);
  rig_set_caps(rig, "video/x-raw,format=RGB,width=8,height=8");
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    GstTagList *tags = gst_tag_list_new(GST_TAG_IMAGE_ORIENTATION, cases[i].tag, NULL);
    g_assert_true(gst_harness_push_event(rig->harness, gst_event_new_tag(tags)));
    g_autoptr(GstBuffer) output = rig_process(rig, draw(rig, (OmRect){2, 0, 2, 2}, 255, 0, 0));
    const GstOmTensorMeta *meta = only_tensor_meta(output);
    g_assert_cmpfloat(first_output(meta)[2 * cases[i].y * 8 + 2 * cases[i].x], ==, 255);
    float x = 2.f * cases[i].x + 1, y = 2.f * cases[i].y + 1;
    om_mapping_point_to_frame(&meta->mapping, &x, &y);
    g_assert_cmpfloat_with_epsilon(x, 3, 1e-3);
    g_assert_cmpfloat_with_epsilon(y, 1, 1e-3);
  }
}

static void test_turned_upstream(void)
{
  static const struct {
    const char *direction;
    OmOrientation left;
  } cases[] = {{"auto", OM_ORIENTATION_IDENTITY},
               {"180", OM_ORIENTATION_IDENTITY},
               {"identity", OM_ORIENTATION_TURN_180}};
  if (!test_has_element("videoflip"))
    return;
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(TestPipeline) pipeline = test_pipeline_new(
        "videotestsrc num-buffers=1 ! taginject tags=image-orientation=rotate-180 ! "
        "( videoflip video-direction=%s ! queue ) ! ominfer model=%s " TEST_RAW " ! fakesink name=out",
        cases[i].direction, mean_model);
    test_pipeline_run(pipeline);
    g_assert_cmpint(only_tensor_meta(test_pipeline_buffer(pipeline, "out", 0))->mapping.orientation, ==,
                    cases[i].left);
  }
}

static void test_crop_within_caps(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
  const OmRect part = {9, 5, 11, 13};
  GstBuffer *input = draw(rig, part, 1, 2, 3);
  add_crop(input, part);
  g_autoptr(GstBuffer) output = rig_process(rig, input);
  const GstOmTensorMeta *meta = only_tensor_meta(output);
  assert_mean(meta, 1, 2, 3, 1e-3f);
  g_assert_cmpmem(&meta->mapping.source, sizeof part, &part, sizeof part);
}

/* As videocrop leaves it: the caps state what remains, and results refer to that. */
static void test_crop_to_caps(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
  const OmRect part = {9, 5, 11, 13}, whole = {0, 0, 11, 13};
  GstBuffer *input = draw(rig, part, 1, 2, 3);
  gst_buffer_add_video_meta(input, 0, GST_VIDEO_FORMAT_RGB, rig->info.width, rig->info.height);
  add_crop(input, part);
  rig_set_caps(rig, "video/x-raw,format=RGB,width=11,height=13");
  g_autoptr(GstBuffer) output = rig_process(rig, input);
  const GstOmTensorMeta *meta = only_tensor_meta(output);
  assert_mean(meta, 1, 2, 3, 1e-3f);
  g_assert_cmpmem(&meta->mapping.source, sizeof whole, &whole, sizeof whole);
  g_assert_true(gst_om_buffer_check_size(output, 11, 13, NULL));
}

static void check_bad_buffer(Rig *rig, GstBuffer *buffer, const char *text)
{
  rig_push_numbered(rig, 0, 2);
  g_assert_cmpint(gst_harness_push(rig->harness, buffer), ==, GST_FLOW_ERROR);
  rig_expect_message(rig, GST_MESSAGE_ERROR, text);
  rig_pull_numbered(rig, 0, 2);
}

static void test_bad_buffers(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
  check_bad_buffer(rig, gst_buffer_new_allocate(NULL, 100, NULL), "100 bytes");

  GstBuffer *buffer = rig_solid(rig, 0, 0, 0);
  add_crop(buffer, (OmRect){30, 0, 8, 8});
  check_bad_buffer(rig, buffer, "crop");

  buffer = rig_solid(rig, 0, 0, 0);
  gst_buffer_add_video_meta(buffer, 0, GST_VIDEO_FORMAT_RGB, 8, 8);
  check_bad_buffer(rig, buffer, "the caps say 32x24");

  buffer = rig_solid(rig, 0, 0, 0);
  gst_buffer_add_video_meta(buffer, 0, GST_VIDEO_FORMAT_RGB, 32, 24)->stride[0] = 200;
  check_bad_buffer(rig, buffer, "cannot be read");
}

static void test_size_limit(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, mean_model);
  rig_set_caps(rig, "video/x-raw,format=RGB,width=32768,height=2");
  rig_push_numbered(rig, 5, 1);
  rig_pull_numbered(rig, 5, 1);
  static const int sizes[][2] = {{32769, 1}, {1, 32769}, {40000, 40000}};
  for (guint i = 0; i < G_N_ELEMENTS(sizes); i++) {
    rig_set_caps(rig, "video/x-raw,format=GRAY8,width=%d,height=%d", sizes[i][0], sizes[i][1]);
    /* It has no pixels, so the refusal comes before any is read. */
    g_assert_cmpint(gst_harness_push(rig->harness, gst_buffer_new()), ==, GST_FLOW_ERROR);
    rig_expect_message(rig, GST_MESSAGE_ERROR, "too large");
  }
}

/* Chroma that rises to the right and downwards is higher at a pixel if its samples lie further back. */
static float find_blue(Rig *rig, const char *site)
{
  rig_set_caps(rig, "video/x-raw,format=I420,width=8,height=8,colorimetry=bt601,chroma-site=%s", site);
  GstBuffer *input = gst_buffer_new_allocate(NULL, rig->info.size, NULL);
  gst_buffer_memset(input, 0, 128, rig->info.size);
  for (int y = 0; y < 4; y++)
    for (int x = 0; x < 4; x++)
      gst_buffer_memset(input, rig->info.offset[1] + y * rig->info.stride[1] + x, 100 + 8 * x + 16 * y, 1);
  g_autoptr(GstBuffer) output = rig_process(rig, input);
  return first_output(only_tensor_meta(output))[2 * 64 + 3 * 8 + 3];
}

static void test_chroma_site(void)
{
  g_autofree char *model = test_model_identity("small.om", OM_TYPE_FLOAT32, OM_SHAPE(1, 3, 8, 8));
  g_autoptr(Rig) rig = rig_new("model=%s " TEST_RAW, model);
  /* The shift is a quarter of a sample, and blue is 2.02 times the chroma. */
  float centred = find_blue(rig, "jpeg");
  g_assert_cmpfloat_with_epsilon(find_blue(rig, "mpeg2"), centred + 2.02 * 8 / 4, 1);
  g_assert_cmpfloat_with_epsilon(find_blue(rig, "cosited"), centred + 2.02 * (8 + 16) / 4, 1);
}

int main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  g_test_add_func("/pictures/every-format", test_every_format);
  g_test_add_func("/pictures/sizes", test_sizes);
  g_test_add_func("/pictures/padded-planes", test_padded_planes);
  g_test_add_func("/pictures/colorimetry", test_colorimetry);
  g_test_add_func("/pictures/pixel-aspect-ratio", test_pixel_aspect_ratio);
  g_test_add_func("/pictures/orientation", test_orientation);
  g_test_add_func("/pictures/turned-upstream", test_turned_upstream);
  g_test_add_func("/pictures/crop-within-caps", test_crop_within_caps);
  g_test_add_func("/pictures/crop-to-caps", test_crop_to_caps);
  g_test_add_func("/pictures/bad-buffers", test_bad_buffers);
  g_test_add_func("/pictures/size-limit", test_size_limit);
  g_test_add_func("/pictures/chroma-site", test_chroma_site);
  return g_test_run();
}
