/* A .npy file is a magic string, two version bytes, the length of the header (two bytes in version 1, then
 * four), a Python dictionary of "descr", "fortran_order" and "shape", and the elements. */
#include <om/npy.h>

#include "base/tensor.h"
#include "format/disk.h"

#include <string.h>

#define MAGIC "\x93NUMPY"
#define MAGIC_SIZE (sizeof MAGIC - 1)
#define MAX_HEADER_SIZE 65535
#define HOST_ORDER (G_BYTE_ORDER == G_LITTLE_ENDIAN ? '<' : '>')

static const char *const type_codes[] = {
    [OM_TYPE_FLOAT32] = "f4",   [OM_TYPE_UINT8] = "u1",       [OM_TYPE_INT8] = "i1",
    [OM_TYPE_UINT16] = "u2",    [OM_TYPE_INT16] = "i2",       [OM_TYPE_INT32] = "i4",
    [OM_TYPE_INT64] = "i8",     [OM_TYPE_BOOL] = "b1",        [OM_TYPE_FLOAT16] = "f2",
    [OM_TYPE_FLOAT64] = "f8",   [OM_TYPE_UINT32] = "u4",      [OM_TYPE_UINT64] = "u8",
    [OM_TYPE_COMPLEX64] = "c8", [OM_TYPE_COMPLEX128] = "c16",
};

typedef struct {
  OmType type;
  OmShape shape;
  gboolean swapped, fortran_order;
} Header;

/* Returns: (transfer full) (nullable): the group that @value_pattern captures in the entry for @key. */
static char *find_entry(const char *text, const char *key, const char *value_pattern)
{
  g_autofree char *pattern = g_strdup_printf("['\"]%s['\"]\\s*:\\s*%s", key, value_pattern);
  g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
  g_autoptr(GMatchInfo) match = NULL;
  return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static gboolean parse_shape(const char *text, OmShape *shape, GError **error)
{
  g_auto(GStrv) fields = g_strsplit_set(text, ", \t\nL", -1);
  for (char **field = fields; *field; field++) {
    if (!**field)
      continue;
    gint64 dim = 0;
    if (!g_ascii_string_to_signed(*field, 10, 0, G_MAXINT64, &dim, NULL))
      return om_fail(error, OM_ERROR_INVALID, "the shape in the .npy header is damaged");
    if (shape->rank == OM_MAX_RANK)
      return om_fail(error, OM_ERROR_LIMIT, "the array has more than %d dimensions", OM_MAX_RANK);
    shape->dims[shape->rank++] = dim;
  }
  return TRUE;
}

static gboolean parse_header(const char *text, Header *header, GError **error)
{
  g_autofree char *code = find_entry(text, "descr", "['\"]([<>|=][!-&(-~]{1,16})['\"]");
  g_autofree char *order = find_entry(text, "fortran_order", "(True|False)");
  g_autofree char *shape = find_entry(text, "shape", "\\(([^)]*)\\)");
  if (!order || !shape)
    return om_fail(error, OM_ERROR_INVALID,
                   "the .npy header is damaged; save the array again with numpy.save");
  for (guint type = 0; code && type < G_N_ELEMENTS(type_codes); type++)
    if (g_strcmp0(type_codes[type], code + 1) == 0)
      header->type = type;
  if (!header->type)
    return om_fail(error, OM_ERROR_UNSUPPORTED,
                   "the array's type (%s) is not a number or bool; convert it with astype",
                   code ? code : "a record");
  header->swapped = strchr("<>", code[0]) && code[0] != HOST_ORDER;
  header->fortran_order = order[0] == 'T';
  return parse_shape(shape, &header->shape, error);
}

static void swap_bytes(OmTensor *tensor)
{
  size_t width = om_type_size(tensor->type) / (type_codes[tensor->type][0] == 'c' ? 2 : 1);
  guint8 *end = (guint8 *)tensor->data + om_tensor_size(tensor);
  for (guint8 *number = tensor->data; number < end; number += width)
    for (guint8 *low = number, *high = number + width - 1; low < high; low++, high--) {
      guint8 byte = *low;
      *low = *high;
      *high = byte;
    }
}

static void copy_from_fortran_order(OmTensor *tensor, const guint8 *from)
{
  const OmShape *shape = &tensor->shape;
  size_t width = om_type_size(tensor->type), count = om_tensor_count(tensor);
  for (size_t i = 0; i < count; i++) {
    size_t rest = i, to = 0;
    for (int d = 0; d < shape->rank; d++) {
      to = to * shape->dims[d] + rest % shape->dims[d];
      rest /= shape->dims[d];
    }
    memcpy((guint8 *)tensor->data + to * width, from + i * width, width);
  }
}

/* Returns: where the elements start, or 0. */
static size_t read_header(const guint8 *bytes, size_t size, Header *header, GError **error)
{
  if (size < MAGIC_SIZE + 6 || memcmp(bytes, MAGIC, MAGIC_SIZE) != 0)
    return om_fail(error, OM_ERROR_INVALID, "this is not a .npy file; save the array with numpy.save");
  guint version = bytes[MAGIC_SIZE];
  if (version < 1 || version > 3)
    return om_fail(error, OM_ERROR_UNSUPPORTED, "version %u of the .npy format is not supported", version);
  guint32 length = 0;
  size_t width = version == 1 ? 2 : 4, start = MAGIC_SIZE + 2 + width;
  memcpy(&length, bytes + MAGIC_SIZE + 2, width);
  length = GUINT32_FROM_LE(length);
  if (length > MIN(size - start, MAX_HEADER_SIZE))
    return om_fail(error, OM_ERROR_INVALID, "the .npy header is cut short or damaged");
  g_autofree char *text = g_strndup((const char *)bytes + start, length);
  return parse_header(text, header, error) ? start + length : 0;
}

OmTensor *om_npy_parse(const void *data, size_t size, GError **error)
{
  Header header = {0};
  size_t start = read_header(data, size, &header, error), needed = 0;
  if (!start || !om_tensor_measure(header.type, &header.shape, &needed, error))
    return NULL;
  if (size - start < needed) {
    om_fail(error, OM_ERROR_INVALID, "the .npy file is cut short: it has %zu of its %zu bytes of data",
            size - start, needed);
    return NULL;
  }
  const guint8 *elements = (const guint8 *)data + start;
  OmTensor *tensor = om_tensor_new_copy(header.type, &header.shape, elements, needed, error);
  if (!tensor)
    return NULL;
  if (header.fortran_order)
    copy_from_fortran_order(tensor, elements);
  if (header.swapped)
    swap_bytes(tensor);
  for (size_t i = 0; header.type == OM_TYPE_BOOL && i < needed; i++)
    ((guint8 *)tensor->data)[i] = ((guint8 *)tensor->data)[i] != 0;
  return tensor;
}

OmTensor *om_npy_load(const char *path, GError **error)
{
  g_autoptr(GMappedFile) file =
      om_file_check_path(path, error) ? g_mapped_file_new(path, FALSE, error) : NULL;
  return file ? om_npy_parse(g_mapped_file_get_contents(file), g_mapped_file_get_length(file), error) : NULL;
}

gboolean om_npy_save(OmTensor *tensor, const char *path, GError **error)
{
  g_autoptr(OmTensor) saved =
      om_tensor_convert(tensor, tensor->type == OM_TYPE_BFLOAT16 ? OM_TYPE_FLOAT32 : tensor->type, error);
  if (!saved)
    return FALSE;
  g_autoptr(GString) file = g_string_new_len(MAGIC "\1\0\0\0", MAGIC_SIZE + 4);
  size_t start = file->len;
  g_string_append_printf(file, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                         om_type_size(saved->type) == 1 ? '|' : HOST_ORDER, type_codes[saved->type]);
  for (int d = 0; d < saved->shape.rank; d++)
    g_string_append_printf(file, "%" G_GINT64_FORMAT ",", saved->shape.dims[d]);
  g_string_append(file, ")}");
  while (file->len % 64 != 63)
    g_string_append_c(file, ' ');
  g_string_append_c(file, '\n');
  guint16 length = GUINT16_TO_LE(file->len - start);
  memcpy(file->str + start - sizeof length, &length, sizeof length);
  g_string_append_len(file, saved->data, (gssize)om_tensor_size(saved));
  return om_file_write_bytes(path, file->str, file->len, error);
}
