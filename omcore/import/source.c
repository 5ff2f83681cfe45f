#include "import/source.h"

#include "format/file.h"
#include "import/lift/lift.h"
#include "import/onnx.h"
#include "import/portable.h"

#include <string.h>

static gboolean check_runnable(const OmFile *file, GError **error)
{
  return !file->summary.obstacle || om_fail(error, OM_ERROR_UNSUPPORTED, "%s", file->summary.obstacle);
}

OmGraph *om_file_import(const OmFile *file, const OmShape *input_shapes, GError **error)
{
  if (!check_runnable(file, error))
    return NULL;
  if (file->summary.kind == OM_FILE_ONNX)
    return om_onnx_import(file->bytes, file->path, error);
  if (file->summary.portable_version)
    return om_portable_import(file, input_shapes, OM_PORTABLE_WHOLE, error);
  g_autoptr(GKeyFile) hints = om_lift_read_hints(file, error);
  return hints ? om_lift(file, input_shapes, hints, error) : NULL;
}

static void hash_data(GChecksum *checksum, const void *data, guint64 size)
{
  g_checksum_update(checksum, (const guchar *)&size, sizeof size);
  if (size)
    g_checksum_update(checksum, data, (gssize)size);
}

static void hash_bytes(GChecksum *checksum, GBytes *bytes)
{
  hash_data(checksum, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

static void hash_constants(GChecksum *checksum, const OmGraph *graph)
{
  for (guint i = 0; i < graph->values->len; i++) {
    const OmTensor *constant = ((OmValue *)graph->values->pdata[i])->constant;
    if (constant)
      hash_data(checksum, constant->data, om_tensor_size(constant));
  }
  for (guint i = 0; i < graph->nodes->len; i++) {
    const GPtrArray *attributes = ((OmNode *)graph->nodes->pdata[i])->attributes;
    for (guint k = 0; k < attributes->len; k++) {
      const OmAttribute *attribute = attributes->pdata[k];
      if (attribute->kind == OM_ATTRIBUTE_GRAPH)
        hash_constants(checksum, attribute->graph);
      else if (attribute->kind == OM_ATTRIBUTE_TENSOR)
        hash_data(checksum, attribute->tensor->data, om_tensor_size(attribute->tensor));
    }
  }
}

/* Every reference has this key, behind its length in one byte or, as protobuf allows, padded to several. None
 * may be missed, since the import is what confines them before the vendor's compiler follows them. A chance
 * match only brings the import forward. */
static gboolean may_have_external_data(GBytes *bytes)
{
  static const char key[] = "location";
  gsize size;
  const guint8 *data = g_bytes_get_data(bytes, &size), *end = data + size;
  for (const guint8 *at = data + MIN(size, 2); (at = memmem(at, end - at, key, strlen(key))); at++)
    if (at[-1] == strlen(key) || at[-2] == 0x80 || at[-2] == (0x80 | strlen(key)))
      return TRUE;
  return FALSE;
}

/* Reads whatever lies beside the model now, so that later changes to those files cannot reach it. */
static gboolean take_external(OmSource *source, GChecksum *checksum, GError **error)
{
  if (source->kind == OM_SOURCE_ONNX) {
    if (!may_have_external_data(source->bytes))
      return TRUE;
    if ((source->graph = om_file_import(source->file, NULL, error)))
      hash_constants(checksum, source->graph);
    return source->graph != NULL;
  }
  g_autoptr(GPtrArray) files = om_file_read_external(source->file, error);
  for (guint i = 0; files && i < files->len; i++)
    hash_bytes(checksum, files->pdata[i]);
  if (!files || source->file->summary.portable_version)
    return files != NULL;
  if (!(source->hints = om_lift_read_hints(source->file, error)))
    return FALSE;
  g_autofree char *text = g_key_file_to_data(source->hints, NULL, NULL);
  hash_data(checksum, text, strlen(text));
  return TRUE;
}

static void copy_tensors(OmTensorInfo *to, const OmTensorInfo *from, guint count)
{
  for (guint i = 0; i < count; i++) {
    to[i] = from[i];
    to[i].name = g_strdup(from[i].name);
    to[i].aipp = g_memdup2(from[i].aipp, from[i].aipp ? sizeof(OmAipp) : 0);
  }
}

static void copy_entry(gpointer key, gpointer value, gpointer table)
{
  g_hash_table_insert(table, g_strdup(key), g_strdup(value));
}

static OmModelInfo *describe_buffers(const OmFile *file)
{
  const OmModelInfo *described = file->info;
  OmModelInfo *info = om_model_info_new(described->n_inputs, described->n_outputs);
  copy_tensors(info->inputs, described->inputs, info->n_inputs);
  copy_tensors(info->outputs, described->outputs, info->n_outputs);
  for (guint i = 0; file->inputs && i < info->n_inputs; i++)
    info->inputs[i].shape = file->inputs[i].buffer_shape;
  info->gear_kind = described->gear_kind;
  info->n_gears = described->n_gears;
  info->gear_length = described->gear_length;
  info->gears = g_memdup2(described->gears, sizeof(int64_t) * info->n_gears * info->gear_length);
  g_hash_table_foreach(described->metadata, copy_entry, info->metadata);
  return info;
}

OmSource *om_source_new_from_bytes(GBytes *bytes, const char *path, GError **error)
{
  g_autoptr(OmSource) source = g_atomic_rc_box_new0(OmSource);
  source->path = g_strdup(path);
  source->bytes = g_bytes_ref(bytes);
  source->file = om_file_new(bytes, path, error);
  if (!source->file || !check_runnable(source->file, error))
    return NULL;
  const OmFileSummary *summary = &source->file->summary;
  source->kind = summary->kind == OM_FILE_ONNX                ? OM_SOURCE_ONNX
                 : summary->portable_version && !summary->soc ? OM_SOURCE_PORTABLE
                                                              : OM_SOURCE_COMPILED;
  source->soc = g_strdup(summary->soc);
  source->info = describe_buffers(source->file);

  g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
  if (!take_external(source, checksum, error))
    return NULL;
  source->beside = g_strdup(g_checksum_get_string(checksum));
  return g_steal_pointer(&source);
}

OmSource *om_source_new_from_file(const char *path, GError **error)
{
  g_autoptr(GBytes) bytes = om_file_read_bytes(path, error);
  return bytes ? om_source_new_from_bytes(bytes, path, error) : NULL;
}

OmSource *om_source_ref(OmSource *source)
{
  return g_atomic_rc_box_acquire(source);
}

static void source_clear(gpointer data)
{
  OmSource *source = data;
  g_clear_pointer(&source->graph, om_graph_unref);
  g_clear_pointer(&source->hints, g_key_file_unref);
  om_file_unref(source->file);
  om_model_info_free(source->info);
  g_free(source->soc);
  g_free(source->beside);
  g_bytes_unref(source->bytes);
  g_free(source->path);
}

void om_source_unref(OmSource *source)
{
  g_atomic_rc_box_release_full(source, source_clear);
}

gboolean om_source_equal(const OmSource *a, const OmSource *b)
{
  return g_str_equal(a->beside, b->beside) && g_bytes_equal(a->bytes, b->bytes);
}

void om_source_hash(const OmSource *source, GChecksum *checksum)
{
  hash_bytes(checksum, source->bytes);
  hash_data(checksum, source->beside, strlen(source->beside));
}

OmGraph *om_source_get_graph(OmSource *source, const OmShape *input_shapes, GError **error)
{
  if (source->hints)
    return om_lift(source->file, input_shapes, source->hints, error);
  return source->graph ? om_graph_ref(source->graph) : om_file_import(source->file, input_shapes, error);
}
