/* AIPP: its text, its place in a file, and its arithmetic on the CPU. */
#include "format/aipp.h"
#include "import/source.h"
#include "models.h"
#include "support.h"

static OmGraph *make_identity(OmType type, const OmShape *shape)
{
  OmGraph *graph = om_graph_new(NULL);
  OmValue *y = add_node(graph, NULL, "Identity", OM_VALUES(om_graph_add_input(graph, "image", type, shape)));
  om_value_declare(y, type, shape);
  om_graph_add_output(graph, y);
  return graph;
}

static void read_pixel(const OmAipp *aipp, const guint8 *picture, int x, int y, int in[3])
{
  int width = aipp->source_width, swap = aipp->swap_rb_uv;
  if (aipp->format == OM_AIPP_NV12) {
    const guint8 *pair = picture + width * (aipp->source_height + y / 2) + x / 2 * 2;
    in[0] = picture[y * width + x];
    in[1] = pair[swap];
    in[2] = pair[!swap];
  } else if (aipp->format == OM_AIPP_GREY) {
    in[0] = picture[y * width + x];
  } else {
    gboolean wide = aipp->format == OM_AIPP_XRGB;
    const guint8 *pixel = picture + (y * width + x) * (wide ? 4 : 3) + (wide && aipp->unused_byte_first);
    for (int c = 0; c < 3; c++)
      in[c] = pixel[swap ? 2 - c : c];
  }
}

/* In integers, one value at a time. */
static float expected_value(const OmAipp *aipp, const guint8 *picture, int c, int y, int x)
{
  x -= aipp->pad_left;
  y -= aipp->pad_top;
  if (x < 0 || y < 0 || x >= aipp->crop_width || y >= aipp->crop_height)
    return aipp->pad_value;
  int in[3] = {0}, sum = 0;
  read_pixel(aipp, picture, x + aipp->crop_x, y + aipp->crop_y, in);
  gboolean yuv = aipp->format == OM_AIPP_NV12;
  for (int k = 0; k < 3; k++)
    sum += aipp->matrix[c][k] * (in[k] - (yuv ? aipp->input_bias[k] : 0));
  int out = aipp->convert_colour ? (sum >> 8) + (yuv ? 0 : aipp->output_bias[c]) : in[c];
  return ((float)(CLAMP(out, 0, 255) - aipp->mean[c]) - aipp->min[c]) * aipp->scale[c];
}

static OmAipp random_aipp(OmAippFormat format)
{
  OmAipp aipp = {.format = format, .source_width = 12, .source_height = 8, .crop = TRUE, .pad = TRUE};
  int *small[] = {&aipp.pad_left,   &aipp.pad_right, &aipp.pad_top,
                  &aipp.pad_bottom, &aipp.crop_x,    &aipp.crop_y};
  for (size_t i = 0; i < G_N_ELEMENTS(small); i++)
    *small[i] = 2 * g_test_rand_int_range(0, 2);
  aipp.crop_width = g_test_rand_int_range(4, 11);
  aipp.crop_height = g_test_rand_int_range(4, 7);
  aipp.swap_rb_uv = g_test_rand_bit();
  aipp.unused_byte_first = g_test_rand_bit();
  aipp.convert_colour = format != OM_AIPP_GREY && g_test_rand_bit();
  aipp.pad_value = 0.375f;
  for (int c = 0; c < 3; c++) {
    for (int k = 0; k < 3; k++)
      aipp.matrix[c][k] = g_test_rand_int_range(-300, 550);
    aipp.input_bias[c] = g_test_rand_int_range(0, 129);
    aipp.output_bias[c] = g_test_rand_int_range(0, 129);
    aipp.mean[c] = g_test_rand_int_range(0, 200);
    aipp.min[c] = 0.25f * (float)c;
    aipp.scale[c] = (float)g_test_rand_double_range(0.001, 1);
  }
  return aipp;
}

static void check_arithmetic(OmAippFormat format, gboolean planar, gboolean geared)
{
  OmAipp aipp = random_aipp(format);
  int channels = om_aipp_channels(&aipp), rows = geared ? 2 : 1;
  int height = aipp.crop_height + aipp.pad_top + aipp.pad_bottom,
      width = aipp.crop_width + aipp.pad_left + aipp.pad_right;
  g_autoptr(OmGraph) graph = make_identity(OM_TYPE_FLOAT32, planar ? OM_SHAPE(1, channels, height, width)
                                                                   : OM_SHAPE(1, height, width, channels));
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  om_builder_set_aipp(builder, 0, &aipp);
  if (geared)
    om_builder_set_gears(builder, OM_GEARS_BATCH, OM_INTS(1, 2), 1);
  g_autoptr(OmFile) file = build_file(builder);

  int bytes_a_pixel = format == OM_AIPP_XRGB ? 4 : format == OM_AIPP_RGB ? 3 : 1;
  g_autoptr(OmTensor) input =
      om_tensor_new(OM_TYPE_UINT8, OM_SHAPE(rows, format == OM_AIPP_NV12 ? 12 : 8, 12, bytes_a_pixel), NULL);
  g_assert_cmpint(file->info->inputs[0].size, ==, om_tensor_size(input));
  guint8 *pictures = input->data;
  for (size_t i = 0; i < om_tensor_size(input); i++)
    pictures[i] = g_test_rand_int();
  g_autoptr(OmTensor) output = run_on_cpu(file->bytes, &input, 1);
  int plane = width * height, picture = channels * plane;
  g_assert_cmpuint(om_tensor_count(output), ==, rows * picture);
  for (int i = 0; i < rows * picture; i++) {
    int c = planar ? i % picture / plane : i % channels, at = planar ? i % plane : i % picture / channels;
    const guint8 *source = pictures + om_tensor_size(input) / rows * (i / picture);
    g_assert_cmpfloat_with_epsilon(((float *)output->data)[i],
                                   expected_value(&aipp, source, c, at / width, at % width), 1e-4);
  }
}

static void test_arithmetic(void)
{
  for (int i = 0; i < 64; i++)
    check_arithmetic(OM_AIPP_NV12 + i % 4, i & 4, i & 8);
}

static void test_text(void)
{
  g_autoptr(OmGraph) graph = make_identity(OM_TYPE_FLOAT32, OM_SHAPE(1, 3, 4, 6));
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  g_autofree char *path = scratch_path("aipp.cfg");
  const char *text = "\xEF\xBB\xBF# for the gate\r\naipp_op{\r\n\r\n  aipp_mode : STATIC  # not dynamic\r\n"
                     "  related_input_name: \"image\", csc_switch: True; matrix_r1c1: -88\r\n"
                     "  var_reci_chn_0: [3.9e-3] min_chn_2: .5f resize: false\r\n"
                     "  input_format: yuv420sp_u8\r\n} # the end";
  g_assert_true(g_file_set_contents(path, text, -1, NULL));
  g_autoptr(GError) error = NULL;
  om_builder_load_aipp(builder, path, &error);
  g_assert_no_error(error);
  g_autoptr(OmFile) file = build_file(builder);
  const OmAipp *aipp = file->info->inputs[0].aipp;
  g_assert_true(aipp->format == OM_AIPP_NV12 && aipp->convert_colour && !aipp->dynamic);
  g_assert_true(aipp->source_width == 6 && aipp->source_height == 4);
  g_assert_true(aipp->scale[0] == 3.9e-3f && aipp->scale[1] == 1 && aipp->min[2] == 0.5f);
  /* What is not set is the vendor's default, which gives blue first. */
  g_assert_true(aipp->matrix[1][1] == -88 && aipp->matrix[0][1] == 516 && aipp->input_bias[0] == 16);
}

static void test_wrong_text(void)
{
#define RGB "aipp_op { aipp_mode: static input_format: RGB888_U8 "
  static const char *const cases[][2] = {
      {"", "line 1: \"aipp_op {\" should come here"},
      {RGB, "a setting or \"}\" should come here"},
      {RGB "\n\nmean_chn_0: 1.5 }", "line 3: mean_chn_0 must be a whole number"},
      {RGB "min_chn_0: 1e99 }", "must be a number"},
      {RGB "crop: maybe }", "must be true or false"},
      {RGB "crop true }", "a colon should come here"},
      {RGB "crop: true crop: false }", "crop is set twice"},
      {RGB "man_chn_0: 1 }", "\"man_chn_0\" is not known"},
      {RGB "resize: true }", "since it is reserved"},
      {RGB "related_input_rank: 1 }", "the model has 1 inputs"},
      {RGB "related_input_name: \"x\" }", "no such input"},
      {RGB "}" RGB "}", "two aipp_op blocks are for input 0"},
      {RGB "src_image_size_w: 8 }", "AIPP makes a picture of 8x4, but input image takes 5x4"},
      {RGB "src_image_size_w: 16385 }", "each side must be from 1 to 16384"},
      {RGB "crop: '\xff' }", "not \"\uFFFD\""},
      {RGB "crop: true load_start_pos_w: 1 }", "is not inside its 5x4 source"},
      {RGB "padding: true left_padding_size: -1 }", "padding must be from 0"},
      {"aipp_op { aipp_mode: static }", "needs an input_format"},
      {"aipp_op { aipp_mode: dynamic }", "needs max_src_image_size"},
      {"aipp_op { aipp_mode: static input_format: RAW10 }", "input_format must be"},
      {"aipp_op { aipp_mode: static input_format: YUV420SP_U8 }", "needs even sides"},
      {"aipp_op { aipp_mode: static input_format: YUV400_U8 }", "makes grey pictures"},
  };
  g_autoptr(OmGraph) graph = make_identity(OM_TYPE_FLOAT32, OM_SHAPE(1, 3, 4, 5));
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(OmBuilder) builder = om_builder_new(graph);
    GError *error = NULL;
    if (om_builder_parse_aipp(builder, cases[i][0], &error))
      g_assert_null(om_builder_build(builder, &error));
    assert_refused(&error, cases[i][1]);
  }
}

static void test_limits(void)
{
  g_autoptr(GString) text = g_string_new("aipp_op {");
  for (int i = 0; i < 257; i++)
    g_string_append_printf(text, " s%d: 0", i);
  GError *error = NULL;
  g_assert_null(om_aipp_parse(text->str, &error));
  assert_refused(&error, "more than 256 settings");

  g_autoptr(OmGraph) graph = make_identity(OM_TYPE_FLOAT32, OM_SHAPE(1, 3, 2, 16385));
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  om_builder_set_aipp(builder, 0, &(OmAipp){.format = OM_AIPP_RGB});
  g_assert_null(om_builder_build(builder, &error));
  assert_refused(&error, "no side above 16384");
}

static void test_dynamic(void)
{
  g_autoptr(OmGraph) graph = make_identity(OM_TYPE_FLOAT32, OM_SHAPE(2, 3, 4, 4));
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  g_assert_true(
      om_builder_parse_aipp(builder, "aipp_op { aipp_mode: dynamic max_src_image_size: 100 }", NULL));
  g_autoptr(OmFile) file = build_file(builder);
  const OmModelInfo *info = om_file_get_info(file);
  g_assert_true(info->n_inputs == 1 && info->inputs[0].aipp->dynamic && info->inputs[0].size == 200);
  g_assert_true(om_shape_equal(&info->inputs[0].shape, OM_SHAPE(2, -1, -1, -1)));
  GError *error = NULL;
  g_assert_null(om_file_import(file, NULL, &error));
  assert_refused(&error, "dynamic AIPP, which only an NPU can run");
}

static void test_real_file(void)
{
  g_autofree char *path = test_data_path("om/minifasnet_aipp.om");
  if (!path)
    return;
  g_autoptr(OmSource) source = om_source_new_from_file(path, NULL);
  const OmTensorInfo *input = source->info->inputs;
  g_assert_true(om_shape_equal(&input->shape, OM_SHAPE(1, 120, 80, 1)) && input->size == 9600);
  g_assert_true(input->aipp->format == OM_AIPP_NV12 && input->aipp->convert_colour);
  const int bt601[3][3] = {{298, 0, 409}, {298, -100, -208}, {298, 516, 0}};
  g_assert_cmpmem(input->aipp->matrix, sizeof bt601, bt601, sizeof bt601);
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/aipp/arithmetic", test_arithmetic);
  g_test_add_func("/aipp/text", test_text);
  g_test_add_func("/aipp/wrong-text", test_wrong_text);
  g_test_add_func("/aipp/limits", test_limits);
  g_test_add_func("/aipp/dynamic", test_dynamic);
  g_test_add_func("/aipp/real-file", test_real_file);
  return g_test_run();
}
