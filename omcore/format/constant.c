/* The bytes of constants, in the weights partition or in files beside the model. */
#include "format/read.h"

/* The name comes from the model, so only its last part counts, and it may not lead elsewhere as a link. */
static GBytes *read_external(const OmFile *file, const char *folder, const char *name, GError **error)
{
  if (!file->path) {
    om_fail(error, OM_ERROR_SETTINGS, "the model has external weights, so it must be loaded with its path");
    return NULL;
  }
  g_autofree char *parent = g_path_get_dirname(file->path);
  g_autofree char *base = g_path_get_basename(name);
  g_autofree char *directory = g_build_filename(parent, folder, NULL);
  g_autofree char *path = g_build_filename(directory, base, NULL);

  pthread_mutex_lock(&file->cache->lock);
  GBytes *bytes = g_hash_table_lookup(file->cache->external, path);
  if (!bytes) {
    if (g_file_test(path, G_FILE_TEST_IS_SYMLINK) ||
        (folder && g_file_test(directory, G_FILE_TEST_IS_SYMLINK)))
      om_fail(error, OM_ERROR_INVALID, "the external weights %s are behind a symbolic link; copy them there",
              path);
    else if ((bytes = om_file_read_bytes(path, error)))
      g_hash_table_insert(file->cache->external, g_strdup(path), bytes);
    else
      g_prefix_error(error, "the model's external weights are needed, but ");
  }
  pthread_mutex_unlock(&file->cache->lock);
  return bytes;
}

static GBytes *slice(GBytes *weights, int64_t offset, int64_t size, GError **error)
{
  guint64 available = g_bytes_get_size(weights);
  if (offset < 0 || size < 0 || (guint64)offset > available || (guint64)size > available - offset) {
    om_fail(error, OM_ERROR_INVALID,
            "a constant lies outside the %" G_GUINT64_FORMAT
            " bytes of weights; copy or download the model's files again",
            available);
    return NULL;
  }
  return g_bytes_new_from_bytes(weights, offset, size);
}

GBytes *om_file_read_tensor(const OmFile *file, guint model, const Om__TensorDef *tensor, GError **error)
{
  const Om__TensorDesc *desc = tensor->desc;
  if (tensor->data.len || !desc)
    return g_bytes_new_with_free_func(tensor->data.data, tensor->data.len, (GDestroyNotify)om_file_unref,
                                      om_file_ref((OmFile *)file));
  int64_t size = om_attr_get_int(OM_ATTR(desc, "weight_size"), desc->weight_size);
  int64_t offset = om_attr_get_int(OM_ATTR(desc, "data_offset"), desc->data_offset);
  offset = om_attr_get_int(OM_ATTR(desc, "merged_offset"), offset);
  if (!size)
    return g_bytes_new(NULL, 0);

  OmCursor partition = om_file_partition(file, model, OM_PARTITION_WEIGHTS);
  if (!partition.left && file->summary.kind == OM_FILE_KIRIN) {
    GBytes *external = read_external(file, NULL, OM_MOBILE_WEIGHTS, error);
    return external ? slice(external, offset, size, error) : NULL;
  }
  g_autoptr(GBytes) weights = om_file_slice(file, partition.at, partition.left);
  return slice(weights, offset, size, error);
}

/* Returns: (transfer none) */
static GBytes *read_weight_file(const OmFile *file, const Om__OpDef *op, GError **error)
{
  const char *name = om_attr_get_string(OM_ATTR(op, "location"), "");
  name = *name ? name : om_attr_get_string(OM_ATTR(op, "file_path"), "");
  if (*name)
    return read_external(file, OM_WEIGHT_FOLDER, name, error);
  om_fail(
      error, OM_ERROR_UNSUPPORTED,
      "the external constant %s names no file, only a key for the application; compile the model with its "
      "weights inside",
      op->name);
  return NULL;
}

static GBytes *read_file_constant(const OmFile *file, const Om__OpDef *op, GError **error)
{
  OmShape shape;
  GBytes *weights = read_weight_file(file, op, error);
  if (!weights || !om_desc_shape(op->output_desc[0], &shape, error))
    return NULL;
  gboolean located = *om_attr_get_string(OM_ATTR(op, "location"), "") != 0;
  int64_t offset = located ? om_attr_get_int(OM_ATTR(op, "offset"), 0) : 0;
  int64_t length = located ? om_attr_get_int(OM_ATTR(op, "length"), 0) : 0;
  return slice(weights, offset, length ?: om_shape_bytes(&shape, om_desc_type(op->output_desc[0])), error);
}

GBytes *om_file_read_constant(const OmFile *file, guint model, const Om__OpDef *op,
                              const Om__TensorDesc **desc, GError **error)
{
  if (g_str_equal(op->type, "FileConstant") && op->n_output_desc) {
    *desc = op->output_desc[0];
    return read_file_constant(file, op, error);
  }
  const Om__TensorDef *tensor = om_attr_get_tensor(OM_ATTR(op, "value"));
  if (!tensor || !tensor->desc) {
    om_fail(error, OM_ERROR_INVALID, "the constant %s has no value; compile or convert the model again",
            op->name);
    return NULL;
  }
  *desc = tensor->desc;
  return om_file_read_tensor(file, model, tensor, error);
}

/* Returns: (transfer container) (element-type Om__OpDef) */
static GPtrArray *list_file_constants(const OmFile *file)
{
  GPtrArray *ops = g_ptr_array_new();
  for (guint m = 0; file->models && m < file->summary.n_models; m++)
    for (size_t g = 0; g < file->models[m]->n_graph; g++) {
      const Om__GraphDef *graph = file->models[m]->graph[g];
      for (size_t i = 0; i < graph->n_op; i++)
        if (g_str_equal(graph->op[i]->type, "FileConstant"))
          g_ptr_array_add(ops, graph->op[i]);
    }
  return ops;
}

static gboolean is_link_to_another_folder(const char *path)
{
  g_autofree char *folder = g_path_get_dirname(path), *real_folder = realpath(folder, NULL);
  g_autofree char *real = realpath(path, NULL), *home = real ? g_path_get_dirname(real) : NULL;
  return home && g_strcmp0(home, real_folder) != 0;
}

gboolean om_file_check_external_for_npu(const OmFile *file, GError **error)
{
  g_autoptr(GPtrArray) ops = list_file_constants(file);
  for (guint i = 0; i < ops->len; i++) {
    const Om__OpDef *op = ops->pdata[i];
    if (!*om_attr_get_string(OM_ATTR(op, "location"), ""))
      return om_fail(error, OM_ERROR_UNSUPPORTED,
                     "the external constant %s names its file by a path, which could lead anywhere; compile "
                     "the model with its weights inside, or use device=cpu",
                     op->name);
  }
  return !ops->len || !file->path || !is_link_to_another_folder(file->path) ||
         om_fail(error, OM_ERROR_SETTINGS,
                 "the model has external weights and is a link to another folder; give the path where it "
                 "really is");
}

GPtrArray *om_file_read_external(const OmFile *file, GError **error)
{
  g_autoptr(GPtrArray) files = g_ptr_array_new(), ops = list_file_constants(file);
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  for (guint i = 0; i < ops->len; i++) {
    GBytes *weights = read_weight_file(file, ops->pdata[i], error);
    if (!weights)
      return NULL;
    if (g_hash_table_add(seen, weights))
      g_ptr_array_add(files, weights);
  }
  return g_steal_pointer(&files);
}
