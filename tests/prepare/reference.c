#include "reference.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each plane is a repeated group of bytes. In a group, 0 and 1 are the first components of its pixels, b and
 * c the other two components, and a dot is noise. */
static const struct {
  const char *groups[3];
  int chroma_width, chroma_height;
} spellings[] = {
    [OM_PIXEL_NV12] = {{"0", "bc"}, 2, 2},     [OM_PIXEL_NV21] = {{"0", "cb"}, 2, 2},
    [OM_PIXEL_I420] = {{"0", "b", "c"}, 2, 2}, [OM_PIXEL_YV12] = {{"0", "c", "b"}, 2, 2},
    [OM_PIXEL_YUY2] = {{"0b1c"}, 2, 1},        [OM_PIXEL_UYVY] = {{"b0c1"}, 2, 1},
    [OM_PIXEL_NV16] = {{"0", "bc"}, 2, 1},     [OM_PIXEL_P010] = {{".0", ".b.c"}, 2, 2},
    [OM_PIXEL_Y42B] = {{"0", "b", "c"}, 2, 1}, [OM_PIXEL_Y444] = {{"0", "b", "c"}, 1, 1},
    [OM_PIXEL_GRAY8] = {{"0"}, 1, 1},          [OM_PIXEL_RGB] = {{"0bc"}, 1, 1},
    [OM_PIXEL_BGR] = {{"cb0"}, 1, 1},          [OM_PIXEL_RGBX] = {{"0bc."}, 1, 1},
    [OM_PIXEL_BGRX] = {{"cb0."}, 1, 1},        [OM_PIXEL_XRGB] = {{".0bc"}, 1, 1},
    [OM_PIXEL_XBGR] = {{".cb0"}, 1, 1},        [OM_PIXEL_UNPACK_AYUV] = {{NULL}, 1, 1},
    [OM_PIXEL_UNPACK_ARGB] = {{NULL}, 1, 1},   [OM_PIXEL_UNPACK_AYUV64] = {{NULL}, 1, 1},
    [OM_PIXEL_UNPACK_ARGB64] = {{NULL}, 1, 1},
};

static uint8_t *pixel_of(const TestFrame *test, int x, int y)
{
  return test->pixels + ((size_t)y * test->frame.width + x) * 3;
}

static void unpack(gpointer data, void *line, int x, int y, int width)
{
  TestFrame *test = data;
  g_assert_true(x % 48 == 0 && x >= 0 && x + width <= test->frame.width && y >= 0 && y < test->frame.height);
  test->lines_unpacked++;
  gboolean deep = test->frame.format >= OM_PIXEL_UNPACK_AYUV64;
  memset(line, 0x5A, (size_t)(width + 48) * (deep ? 8 : 4));
  for (int i = 0; i < width; i++)
    for (int c = 0; c < 3; c++) {
      uint8_t value = pixel_of(test, x + i, y)[c];
      if (deep)
        ((uint16_t *)line)[4 * i + 1 + c] = value << 8 | 0x21;
      else
        ((uint8_t *)line)[4 * i + 1 + c] = value;
    }
}

static void fill_with_noise(uint8_t *bytes, size_t size)
{
  uint32_t state = g_test_rand_int();
  for (size_t i = 0; i < size; i++) {
    state = state * 1664525 + 1013904223;
    bytes[i] = state >> 24;
  }
}

static uint8_t *allocate_guarded(TestFrame *test, int plane, size_t size)
{
  size_t page = sysconf(_SC_PAGESIZE), usable = (size + page - 1) / page * page;
  test->page_bytes[plane] = usable + 2 * page;
  uint8_t *pages = mmap(NULL, test->page_bytes[plane], PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  g_assert_true(pages != MAP_FAILED);
  g_assert_no_errno(mprotect(pages + page, usable, PROT_READ | PROT_WRITE));
  test->pages[plane] = pages;
  return pages + page + (g_test_rand_int_range(0, 4) ? usable - size : 0);
}

static void store_plane(TestFrame *test, int plane)
{
  OmFrame *frame = &test->frame;
  const char *group = spellings[frame->format].groups[plane];
  int across = strpbrk(group, "bc") ? spellings[frame->format].chroma_width : 1;
  int down = plane > 0 ? spellings[frame->format].chroma_height : 1;
  int columns = (frame->width + across - 1) / across, rows = (frame->height + down - 1) / down;
  int length = strlen(group), stride = columns * length + g_test_rand_bit() * g_test_rand_int_range(0, 70);
  size_t size = (size_t)(rows - 1) * stride + columns * length;
  uint8_t *data = allocate_guarded(test, plane, size);
  fill_with_noise(data, size);
  if (g_test_rand_int_range(0, 8) == 0) {
    data += (rows - 1) * stride;
    stride = -stride;
  }
  frame->planes[plane] = data;
  frame->strides[plane] = stride;
  for (int y = 0; y < rows; y++)
    for (int x = 0; x < columns; x++)
      for (int i = 0; i < length; i++) {
        int column = x * across + (group[i] == '1'), component = group[i] >= 'b' ? group[i] - 'a' : 0;
        if (group[i] != '.' && column < frame->width)
          data[y * stride + x * length + i] = pixel_of(test, column, y * down)[component];
      }
}

TestFrame *test_frame_new(OmPixelFormat format, int width, int height)
{
  TestFrame *test = g_new0(TestFrame, 1);
  test->frame = (OmFrame){format, width, height, .unpack = unpack, .unpack_data = test};
  test->pixels = g_malloc((size_t)width * height * 3);
  fill_with_noise(test->pixels, (size_t)width * height * 3);
  int across = spellings[format].chroma_width, down = spellings[format].chroma_height;
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++)
      memmove(pixel_of(test, x, y) + 1, pixel_of(test, x - x % across, y - y % down) + 1, 2);
  for (int plane = 0; plane < 3 && spellings[format].groups[plane]; plane++)
    store_plane(test, plane);
  return test;
}

void test_frame_free(TestFrame *frame)
{
  for (int plane = 0; plane < 3 && frame->pages[plane]; plane++)
    munmap(frame->pages[plane], frame->page_bytes[plane]);
  g_free(frame->pixels);
  g_free(frame);
}

static const double red_shares[] = {0.299, 0.2126, 0.2627}, blue_shares[] = {0.114, 0.0722, 0.0593};

static void decode_colour(const OmFrame *frame, double v[3])
{
  if (frame->format == OM_PIXEL_GRAY8)
    v[1] = v[2] = v[0];
  if (frame->format >= OM_PIXEL_GRAY8 && frame->format != OM_PIXEL_UNPACK_AYUV &&
      frame->format != OM_PIXEL_UNPACK_AYUV64)
    return;
  double kr = red_shares[frame->matrix], kb = blue_shares[frame->matrix];
  double y = frame->full_range ? v[0] : (v[0] - 16) * 255 / 219, chroma = frame->full_range ? 1 : 255.0 / 224;
  double blue = y + 2 * (1 - kb) * (v[1] - 128) * chroma, red = y + 2 * (1 - kr) * (v[2] - 128) * chroma;
  v[0] = red;
  v[1] = (y - kr * red - kb * blue) / (1 - kr - kb);
  v[2] = blue;
}

static void encode_colour(OmColourMatrix matrix, gboolean full_range, double v[3])
{
  double kr = red_shares[matrix], kb = blue_shares[matrix], chroma = full_range ? 1 : 224.0 / 255;
  double y = kr * v[0] + (1 - kr - kb) * v[1] + kb * v[2], red = v[0];
  v[0] = full_range ? y : 16 + y * 219 / 255;
  v[1] = 128 + (v[2] - y) / (2 * (1 - kb)) * chroma;
  v[2] = 128 + (red - y) / (2 * (1 - kr)) * chroma;
}

/* A component at (@x, @y) of the cropped and upright picture. */
static double interpolate(const TestFrame *test, const OmMapping *mapping, double x, double y, int component)
{
  const OmRect *crop = &mapping->source;
  int right = crop->width - 1, bottom = crop->height - 1;
  const double stored[8][2] = {{x, y},         {y, bottom - x},        {right - x, bottom - y},
                               {right - y, x}, {right - x, y},         {x, bottom - y},
                               {y, x},         {right - y, bottom - x}};
  const double *at = stored[mapping->orientation];
  int across = component ? spellings[test->frame.format].chroma_width : 1;
  int down = component ? spellings[test->frame.format].chroma_height : 1;
  double u = crop->x + at[0], v = crop->y + at[1], sum = 0;
  u = test->frame.chroma_left ? u / across : (u + 0.5) / across - 0.5;
  v = test->frame.chroma_top ? v / down : (v + 0.5) / down - 0.5;
  for (int row = (int)floor(v); row <= floor(v) + 1; row++)
    for (int column = (int)floor(u); column <= floor(u) + 1; column++)
      sum += (1 - fabs(u - column)) * (1 - fabs(v - row)) *
             pixel_of(test, CLAMP(column * across, crop->x, crop->x + right),
                      CLAMP(row * down, crop->y, crop->y + bottom))[component];
  return sum;
}

/* The RGB of the square of @size input pixels at (@x, @y). */
static void sample(const TestFrame *test, const OmMapping *mapping, int x, int y, int size, double pad_value,
                   double rgb[3])
{
  const OmRect *placed = &mapping->placed;
  rgb[0] = rgb[1] = rgb[2] = pad_value;
  if (x + size <= placed->x || y + size <= placed->y || x >= placed->x + placed->width ||
      y >= placed->y + placed->height)
    return;
  gboolean sideways = "01010011"[mapping->orientation] == '1';
  int width = sideways ? mapping->source.height : mapping->source.width;
  int height = sideways ? mapping->source.width : mapping->source.height;
  double u = (x + size / 2.0 - placed->x) * width / placed->width - 0.5;
  double v = (y + size / 2.0 - placed->y) * height / placed->height - 0.5;
  for (int c = 0; c < 3; c++)
    rgb[c] = interpolate(test, mapping, u, v, c);
  decode_colour(&test->frame, rgb);
}

/* Half a level for rounding, and the rest for 14-bit weights through the colour matrix. */
#define LEVEL_TOLERANCE 0.56

static void check_element(const void *image, size_t index, OmType type, double level, double mean, double std)
{
  uint32_t bits;
  float actual;
  memcpy(&bits, (const uint8_t *)image + index * om_type_size(type), om_type_size(type));
  om_type_convert(&actual, OM_TYPE_FLOAT32, &bits, type, 1);
  double expected = (CLAMP(level, 0, 255) - mean) / std, tolerance = LEVEL_TOLERANCE / std;
  if (type == OM_TYPE_FLOAT16)
    tolerance += fabs(expected) / 2000;
  if (!om_type_is_float(type)) {
    expected = type == OM_TYPE_INT8 ? CLAMP(expected, -128, 127) : CLAMP(expected, 0, 255);
    tolerance += std == 1 && mean == floor(mean) ? 0 : 0.5;
  }
  if (!(fabs(actual - expected) <= tolerance))
    g_error("element %zu is %g, not %g", index, actual, expected);
}

static void check_yuv(const TestFrame *frame, const OmMapping *mapping, const OmImageFormat *format,
                      float pad_value, const void *image, int x, int y)
{
  double v[3];
  sample(frame, mapping, x, y, 1, pad_value, v);
  encode_colour(format->matrix, format->full_range, v);
  check_element(image, y * format->width + x, OM_TYPE_UINT8, v[0], 0, 1);
  if (x % 2 || y % 2)
    return;
  sample(frame, mapping, x, y, 2, pad_value, v);
  encode_colour(format->matrix, format->full_range, v);
  size_t pair = (format->height + y / 2) * format->width + x, swapped = format->layout == OM_IMAGE_NV21;
  check_element(image, pair + swapped, OM_TYPE_UINT8, v[1], 0, 1);
  check_element(image, pair + !swapped, OM_TYPE_UINT8, v[2], 0, 1);
}

static void check_rgb(const TestFrame *frame, const OmMapping *mapping, const OmImageFormat *format,
                      float pad_value, const void *image, int x, int y)
{
  double v[3];
  sample(frame, mapping, x, y, 1, pad_value, v);
  if (format->channels == 1)
    encode_colour(OM_MATRIX_BT601, TRUE, v);
  size_t pixel = y * format->width + x;
  for (int c = 0; c < format->channels; c++) {
    size_t index = format->layout == OM_IMAGE_PLANAR   ? c * format->width * format->height + pixel
                   : format->layout == OM_IMAGE_PACKED ? pixel * format->channels + c
                                                       : pixel * 4 + c + (format->layout == OM_IMAGE_XRGB);
    double level = v[format->channels == 3 && format->order == OM_ORDER_BGR ? 2 - c : c];
    check_element(image, index, format->type, level, format->mean[c], format->std[c]);
  }
}

void test_check_image(const TestFrame *frame, const OmMapping *mapping, const OmImageFormat *format,
                      float pad_value, const void *image)
{
  for (int y = 0; y < format->height; y++)
    for (int x = 0; x < format->width; x++)
      (format->layout >= OM_IMAGE_NV12 ? check_yuv : check_rgb)(frame, mapping, format, pad_value, image, x,
                                                                y);
}
