/* HiSilicon's PICO files, which share only the extension. Their description is a tree of tagged values,
 * between the parameters and a trailer. The meanings of the tags are those that Netron gives them. */
#include "format/read.h"

enum {
  TAG_VERSION = 0x06,
  TAG_NAME = 0x0D,
  TAG_GRAPH = 0x40,
  TAG_INPUT = 0x50,
  TAG_INPUT_NAME = 0x58,
  TAG_INPUT_DIMS = 0x5A,
  TAG_OUTPUT = 0x60,
  TAG_OUTPUT_NAME = 0x66,
  TAG_OUTPUT_DIMS = 0x69,
};

/* Steps to the next value of @tag that is a run of bytes. A tag's top 3 bits give its encoding: 1 to 3 a
 * number, 4 to 6 a length and then bytes, each of 1, 2 or 4 bytes. */
static gboolean next_value(OmCursor *values, guint tag, OmCursor *value)
{
  while (values->left) {
    guint key = om_cursor_read(values, 2), encoding = key >> 13;
    if (encoding < 1 || encoding > 6) {
      *values = (OmCursor){.overrun = TRUE};
      break;
    }
    guint64 number = om_cursor_read(values, 1 << (encoding - 1) % 3);
    if (encoding < 4)
      continue;
    *value = om_cursor_take(values, number);
    if ((key & 0x1fff) == tag && !value->overrun)
      return TRUE;
  }
  return FALSE;
}

static const char *find_text(OmFile *file, OmCursor values, guint tag)
{
  OmCursor text;
  return next_value(&values, tag, &text) ? om_text_from_file(file->arena, text.at, text.left) : NULL;
}

static GArray *list_values(OmCursor *graph, guint tag)
{
  GArray *values = g_array_new(FALSE, FALSE, sizeof(OmCursor));
  for (OmCursor value; values->len <= OM_MAX_PORTS && next_value(graph, tag, &value);)
    g_array_append_val(values, value);
  return values;
}

static gboolean describe_tensors(OmFile *file, OmTensorInfo *tensors, const GArray *values, guint name_tag,
                                 guint dims_tag, GError **error)
{
  for (guint i = 0; i < values->len; i++) {
    OmCursor value = g_array_index(values, OmCursor, i), dims;
    tensors[i].name = g_strdup(find_text(file, value, name_tag) ?: "");
    tensors[i].format = "ND";
    if (!next_value(&value, dims_tag, &dims) || dims.left % 4)
      return om_fail_damaged(error, "the model description");
    int64_t lengths[OM_MAX_RANK];
    size_t rank = dims.left / 4;
    for (size_t d = 0; d < MIN(rank, OM_MAX_RANK); d++)
      lengths[d] = (int64_t)om_cursor_read(&dims, 4);
    if (!om_shape_from_dims(&tensors[i].shape, lengths, rank, error))
      return FALSE;
  }
  return TRUE;
}

gboolean om_file_describe_svp(OmFile *file, GError **error)
{
  OmCursor whole = {g_bytes_get_data(file->bytes, NULL), g_bytes_get_size(file->bytes)}, header = whole;
  guint64 fields[8];
  for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
    fields[i] = om_cursor_read(&header, 4);
  guint64 size = fields[2], parameters_end = fields[3] + fields[4], trailer = fields[6];
  if (header.overrun || size > whole.left)
    return om_fail(error, OM_ERROR_INVALID, "the file is cut short; copy or download it again");

  OmCursor values = om_cursor_range(whole, parameters_end, trailer - parameters_end), graph;
  file->summary.kind = OM_FILE_SVP;
  file->summary.name = find_text(file, values, TAG_NAME);
  file->summary.converter_version = find_text(file, values, TAG_VERSION);
  if (!next_value(&values, TAG_GRAPH, &graph))
    return om_fail_damaged(error, "the model description");
  /* A network in several segments takes the inputs of the first and gives the outputs of the last. */
  OmCursor first = graph, last = graph;
  while (next_value(&values, TAG_GRAPH, &graph))
    last = graph;
  g_autoptr(GArray) inputs = list_values(&first, TAG_INPUT);
  g_autoptr(GArray) outputs = list_values(&last, TAG_OUTPUT);
  file->info = om_model_info_new(inputs->len, outputs->len);
  if (values.overrun || first.overrun || last.overrun)
    return om_fail_damaged(error, "the model description");
  return om_check_port_counts(inputs->len, outputs->len, error) &&
         describe_tensors(file, file->info->inputs, inputs, TAG_INPUT_NAME, TAG_INPUT_DIMS, error) &&
         describe_tensors(file, file->info->outputs, outputs, TAG_OUTPUT_NAME, TAG_OUTPUT_DIMS, error);
}
