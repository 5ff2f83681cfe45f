/* The elements of an ONNX tensor: raw, listed, or in another file. */
#include "import/onnx-file.h"

#include "base/tensor.h"
#include "format/disk.h"
#include "import/onnx.h"

#include <errno.h>
#include <gio/gio.h>
#include <glib/gstdio.h>

static OmTensor *read_raw(OmOnnxFile *file, OmType type, const OmShape *shape, size_t size,
                          ProtobufCBinaryData raw, GError **error)
{
  size_t file_size;
  uintptr_t offset = (uintptr_t)raw.data - (uintptr_t)g_bytes_get_data(file->bytes, &file_size);
  if (raw.len == size && offset < file_size && file_size - offset >= size + OM_TENSOR_SLACK &&
      (uintptr_t)raw.data % om_type_size(type) == 0)
    return om_tensor_new_wrapped(type, shape, raw.data, (GDestroyNotify)g_bytes_unref,
                                 g_bytes_ref(file->bytes));
  return om_tensor_new_copy(type, shape, raw.data, raw.len, error);
}

static OmTensor *read_listed(const Om__Onnx__Tensor *message, OmType type, const OmShape *shape,
                             GError **error)
{
  OmTensor list = {OM_TYPE_INT32, {1, {(int64_t)message->n_int32s}}, message->int32s};
  if (type == OM_TYPE_FLOAT32 || type == OM_TYPE_COMPLEX64)
    return om_tensor_new_copy(type, shape, message->floats, message->n_floats * sizeof(float), error);
  if (type == OM_TYPE_FLOAT64 || type == OM_TYPE_COMPLEX128)
    return om_tensor_new_copy(type, shape, message->doubles, message->n_doubles * sizeof(double), error);
  if (type == OM_TYPE_INT64)
    return om_tensor_new_copy(type, shape, message->int64s, message->n_int64s * sizeof(int64_t), error);
  if (type == OM_TYPE_UINT32 || type == OM_TYPE_UINT64)
    list = (OmTensor){OM_TYPE_UINT64, {1, {(int64_t)message->n_uint64s}}, message->uint64s};
  if (list.shape.dims[0] != om_shape_count(shape)) {
    om_fail(error, OM_ERROR_INVALID, "its data does not fit its shape");
    return NULL;
  }
  /* The 16-bit floats are listed as their bits. */
  OmTensor *tensor = om_tensor_new(type, shape, error);
  if (tensor)
    om_type_convert(tensor->data, om_type_is_float(type) ? OM_TYPE_UINT16 : type, list.data, list.type,
                    list.shape.dims[0]);
  return tensor;
}

/* Links are followed, but only to the model's folder. Returns: (transfer full) (nullable) */
static char *find_external(const OmOnnxFile *file, const char *location, GError **error)
{
  if (!file->path) {
    om_fail(error, OM_ERROR_SETTINGS,
            "its data is in another file, so the model must be loaded with its path");
    return NULL;
  }
  g_autofree char *folder = g_path_get_dirname(file->path), *named = g_build_filename(folder, location, NULL);
  g_auto(GStrv) parts = g_strsplit(location, "/", -1);
  gboolean leaves = g_path_is_absolute(location) || g_strv_contains((const char *const *)parts, "..");
  g_autofree char *real = leaves ? NULL : realpath(named, NULL);
  if (!leaves && !real)
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno),
                "its data file %s cannot be read: copy it beside the model", named);
  else if (leaves || !om_file_is_with_model(real, file->path))
    om_fail(error, OM_ERROR_INVALID, "its data file \"%s\" is not inside the model's folder", location);
  else
    return g_steal_pointer(&real);
  return NULL;
}

/* Tensors may share their bytes, but not so often that a small file fills the memory. */
static gboolean check_external(OmOnnxFile *file, const char *path, guint64 offset, size_t size,
                               GError **error)
{
  GStatBuf status;
  if (g_stat(path, &status) != 0 || !S_ISREG(status.st_mode))
    return om_fail(error, OM_ERROR_INVALID, "its data file %s is not a plain file", path);
  if (offset + size > (guint64)status.st_size)
    return om_fail(error, OM_ERROR_INVALID, "its data file %s is cut short: fetch or export it again", path);
  /* A sparse file can claim any size, and the sum must not overflow. */
  if (g_hash_table_add(file->external_files, g_strdup(path)))
    file->external_allowance += 4 * MIN(status.st_size, G_MAXINT64 / 8 / OM_ONNX_MAX_NODES);
  file->external_allowance -= (int64_t)size;
  return file->external_allowance >= 0 ||
         om_fail(error, OM_ERROR_LIMIT, "the tensors take more than four times the size of their data files");
}

static OmTensor *read_external(OmOnnxFile *file, const Om__Onnx__Tensor *message, OmType type,
                               const OmShape *shape, size_t size, GError **error)
{
  const char *location = "";
  guint64 offset = 0, length = size;
  for (size_t i = 0; i < message->n_external; i++) {
    const char *key = om_onnx_text(message->external[i]->key),
               *value = om_onnx_text(message->external[i]->value);
    guint64 *number = g_str_equal(key, "offset") ? &offset : g_str_equal(key, "length") ? &length : NULL;
    if (number && !g_ascii_string_to_unsigned(value, 10, 0, G_MAXINT64, number, NULL))
      length = G_MAXUINT64;
    location = g_str_equal(key, "location") ? value : location;
  }
  if (length != size) {
    om_fail(error, OM_ERROR_INVALID, "its external data does not fit its shape");
    return NULL;
  }
  g_autofree char *path = find_external(file, location, error);
  g_autoptr(OmTensor) tensor =
      path && check_external(file, path, offset, size, error) ? om_tensor_new(type, shape, error) : NULL;
  g_autoptr(GFile) source = tensor ? g_file_new_for_path(path) : NULL;
  g_autoptr(GFileInputStream) stream = source ? g_file_read(source, NULL, error) : NULL;
  size_t got = 0;
  if (!stream || !g_seekable_seek(G_SEEKABLE(stream), (goffset)offset, G_SEEK_SET, NULL, error) ||
      !g_input_stream_read_all(G_INPUT_STREAM(stream), tensor->data, size, &got, NULL, error))
    return NULL;
  return got == size || om_fail(error, OM_ERROR_INVALID, "%s changed while it was read", path)
             ? g_steal_pointer(&tensor)
             : NULL;
}

static OmTensor *read_tensor(OmOnnxFile *file, const Om__Onnx__Tensor *message, GError **error)
{
  OmType type = (OmType)message->type;
  OmShape shape = {(int)MIN(message->n_dims, OM_MAX_RANK)};
  for (int i = 0; i < shape.rank; i++)
    shape.dims[i] = message->dims[i];
  size_t size;
  if (message->n_dims > OM_MAX_RANK)
    om_fail(error, OM_ERROR_LIMIT, "it is past the limit of %d dimensions", OM_MAX_RANK);
  else if (message->type > OM_TYPE_BFLOAT16)
    om_fail(error, OM_ERROR_UNSUPPORTED, "8-bit floats and types of fewer than 8 bits are not supported");
  else if (om_tensor_measure(type, &shape, &size, error))
    return message->is_external ? read_external(file, message, type, &shape, size, error)
           : message->has_raw   ? read_raw(file, type, &shape, size, message->raw, error)
                                : read_listed(message, type, &shape, error);
  return NULL;
}

OmTensor *om_onnx_file_read_tensor(OmOnnxFile *file, const Om__Onnx__Tensor *message, GError **error)
{
  OmTensor *tensor = read_tensor(file, message, error);
  if (tensor)
    return tensor;
  g_autofree char *name = g_utf8_make_valid(om_onnx_text(message->name), -1);
  g_prefix_error(error, "tensor \"%s\": ", name);
  return NULL;
}
