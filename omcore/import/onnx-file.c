#include "import/onnx-file.h"

#include "import/onnx.h"

#include <sys/mman.h>

#define WHAT "the ONNX model"

#define TAG(number) ((number) << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)

enum { MODEL_GRAPH = 7 };
enum { GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { TENSOR_NAME = 8, TENSOR_RAW = 9 };

/* A multiple of every page size. */
#define WINDOW ((uintptr_t)2 << 20)

typedef ProtobufCBinaryData Span;

static gboolean take_field(Span *span, uint64_t *tag, Span *payload, GError **error)
{
  return om_wire_take_field(span, tag, payload) ||
         om_fail(error, OM_ERROR_INVALID, WHAT " is damaged or cut short: fetch or export it again");
}

static gboolean check_tensor_count(size_t count, GError **error)
{
  return count <= OM_ONNX_MAX_NODES ||
         om_fail(error, OM_ERROR_LIMIT, WHAT " is past the limit of %d tensors", OM_ONNX_MAX_NODES);
}

/* Unpacks a message without the field @number, whose occurrences go to @found as they lie in the file.
 * protobuf-c copies all that it unpacks, and this keeps the weights from it. */
static gpointer unpack_without(OmOnnxFile *file, const ProtobufCMessageDescriptor *descriptor, Span span,
                               uint64_t number, GArray *found, GError **error)
{
  g_autoptr(GString) rest = g_string_new(NULL);
  g_array_set_size(found, 0);
  while (span.len) {
    const uint8_t *start = span.data;
    uint64_t tag;
    Span payload;
    if (!take_field(&span, &tag, &payload, error))
      return NULL;
    if (tag == TAG(number))
      g_array_append_val(found, payload);
    else
      g_string_append_len(rest, (const char *)start, span.data - start);
    if (!check_tensor_count(found->len, error))
      return NULL;
  }
  return om_message_unpack(file->arena, descriptor, rest->str, rest->len, WHAT, error);
}

/* Leaves the graph, still packed, in @graph. */
static gboolean unpack_model(OmOnnxFile *file, Span *graph, GError **error)
{
  g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(Span));
  Span whole = {g_bytes_get_size(file->bytes), (uint8_t *)g_bytes_get_data(file->bytes, NULL)};
  if (!(file->model = unpack_without(file, &om__onnx__model__descriptor, whole, MODEL_GRAPH, parts, error)))
    return FALSE;
  if (parts->len != 1)
    return om_fail(error, OM_ERROR_INVALID, WHAT " has no graph, or several: fetch or export it again");
  *graph = g_array_index(parts, Span, 0);
  return TRUE;
}

static gboolean unpack_graph(OmOnnxFile *file, Span span, GError **error)
{
  g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(Span));
  g_autoptr(GArray) raw = g_array_new(FALSE, FALSE, sizeof(Span));
  Om__Onnx__Graph *graph = file->model->graph =
      unpack_without(file, &om__onnx__graph__descriptor, span, GRAPH_INITIALIZER, parts, error);
  for (guint i = 0; graph && i < parts->len; i++) {
    Om__Onnx__Tensor *tensor = unpack_without(file, &om__onnx__tensor__descriptor,
                                              g_array_index(parts, Span, i), TENSOR_RAW, raw, error);
    if (!tensor)
      return FALSE;
    if ((tensor->has_raw = raw->len > 0))
      tensor->raw = g_array_index(raw, Span, raw->len - 1);
    OM_APPEND(file->arena, graph, initializers, tensor);
  }
  return graph != NULL;
}

static gboolean outline_initializer(OmOnnxFile *file, Om__Onnx__Graph *graph, Span span, GError **error)
{
  Om__Onnx__Tensor *tensor = om_message_new(file->arena, &om__onnx__tensor__descriptor);
  OM_APPEND(file->arena, graph, initializers, tensor);
  while (span.len) {
    uint64_t tag;
    Span payload;
    if (!take_field(&span, &tag, &payload, error))
      return FALSE;
    if (tag == TAG(TENSOR_NAME))
      tensor->name = om_arena_copy(file->arena, payload.data, payload.len);
  }
  return check_tensor_count(graph->n_initializers, error);
}

static gboolean outline_port(OmOnnxFile *file, Om__Onnx__Graph *graph, uint64_t tag, Span span,
                             GError **error)
{
  Om__Onnx__ValueInfo *port =
      om_message_unpack(file->arena, &om__onnx__value_info__descriptor, span.data, span.len, WHAT, error);
  if (port && tag == TAG(GRAPH_INPUT))
    OM_APPEND(file->arena, graph, inputs, port);
  else if (port)
    OM_APPEND(file->arena, graph, outputs, port);
  return port && check_tensor_count(graph->n_inputs + graph->n_outputs, error);
}

static gboolean outline_graph(OmOnnxFile *file, Span span, gboolean mapped, GError **error)
{
  Om__Onnx__Graph *graph = file->model->graph = om_message_new(file->arena, &om__onnx__graph__descriptor);
  uint8_t *held = span.data + -(uintptr_t)span.data % WINDOW;
  while (span.len) {
    uint64_t tag;
    Span payload;
    if (!take_field(&span, &tag, &payload, error) ||
        (tag == TAG(GRAPH_INITIALIZER) && !outline_initializer(file, graph, payload, error)) ||
        ((tag == TAG(GRAPH_INPUT) || tag == TAG(GRAPH_OUTPUT)) &&
         !outline_port(file, graph, tag, payload, error)))
      return FALSE;
    /* Names lie between the weights, and reading one makes the kernel map the pages around it too. */
    uint8_t *passed = span.data - (uintptr_t)span.data % WINDOW;
    if (mapped && passed > held) {
      madvise(held, passed - held, MADV_DONTNEED);
      held = passed;
    }
  }
  return TRUE;
}

gboolean om_onnx_recognise(GBytes *bytes)
{
  /* Writers put the fields in order, and the first is the version of the format: a small number. */
  size_t size;
  const uint8_t *data = g_bytes_get_data(bytes, &size);
  return size >= 3 && data[0] == 1 << 3 && data[1] > 0 && data[1] < 0x40 && data[2] >> 3 > 1 &&
         ((data[2] & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || data[2] == 5 << 3);
}

static OmOnnxFile *file_alloc(GBytes *bytes, const char *path)
{
  OmOnnxFile *file = g_new(OmOnnxFile, 1);
  *file = (OmOnnxFile){g_bytes_ref(bytes), g_strdup(path), om_arena_new(),
                       .external_files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
  return file;
}

OmOnnxFile *om_onnx_file_new(GBytes *bytes, const char *path, GError **error)
{
  g_autoptr(OmOnnxFile) file = file_alloc(bytes, path);
  Span graph = {0};
  return unpack_model(file, &graph, error) && unpack_graph(file, graph, error) ? g_steal_pointer(&file)
                                                                               : NULL;
}

OmOnnxFile *om_onnx_file_new_outline(GBytes *bytes, gboolean mapped, GError **error)
{
  g_autoptr(OmOnnxFile) file = file_alloc(bytes, NULL);
  Span graph = {0};
  return unpack_model(file, &graph, error) && outline_graph(file, graph, mapped, error)
             ? g_steal_pointer(&file)
             : NULL;
}

void om_onnx_file_free(OmOnnxFile *file)
{
  g_bytes_unref(file->bytes);
  g_free(file->path);
  g_hash_table_unref(file->external_files);
  om_arena_free(file->arena);
  g_free(file);
}
