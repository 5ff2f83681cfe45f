#include "load.h"

#include <om/npy.h>
#include <string.h>

void tool_device_clear(ToolDevice *device)
{
  g_free(device->device);
  g_free(device->precision);
}

static gboolean read_options(const ToolDevice *device, OmDeviceOptions *options, GError **error)
{
  *options = (OmDeviceOptions){.device = device->device, .threads = device->threads};
  if (device->threads < 0)
    return tool_usage(error, "--threads cannot be negative");
  return tool_parse_precision(device->precision, &options->precision, error);
}

void tool_warn(const char *path, const char *warning)
{
  if (warning)
    tool_note("omtool: warning: %s: %s", path, warning);
}

OmModel *tool_load_model(const char *path, const ToolDevice *device, GError **error)
{
  OmDeviceOptions options;
  if (!read_options(device, &options, error))
    return NULL;
  tool_progress("loading %s", path);
  g_autofree char *warning = NULL;
  OmModel *model = om_model_load(path, &options, &warning, NULL, error);
  if (!model)
    tool_blame(error, path);
  tool_warn(path, warning);
  return model;
}

/* NumPy makes float64 and int64 unasked, so those are welcome. Bytes for a float input are refused, since
 * they are most likely pixels that nobody has normalised. */
static OmTensor *convert_input(const OmTensorInfo *input, OmTensor *tensor, GError **error)
{
  gboolean is_float = om_type_is_float(tensor->type);
  if (tensor->type == input->type || is_float != om_type_is_float(input->type) || !om_type_size(input->type))
    return om_tensor_ref(tensor);
  g_autoptr(OmTensor) converted = om_tensor_convert(tensor, input->type, error);
  if (!converted || is_float)
    return g_steal_pointer(&converted);

  g_autoptr(OmTensor) before = om_tensor_convert(tensor, OM_TYPE_FLOAT64, error);
  g_autoptr(OmTensor) after = before ? om_tensor_convert(converted, OM_TYPE_FLOAT64, error) : NULL;
  if (!after)
    return NULL;
  if (memcmp(before->data, after->data, om_tensor_size(before)) == 0)
    return g_steal_pointer(&converted);
  om_fail(error, OM_ERROR_SETTINGS, "it has values that do not fit input \"%s\", which is %s", input->name,
          om_type_name(input->type));
  return NULL;
}

static void refuse_count(const OmModelInfo *info, GError **error)
{
  g_autoptr(GString) list = g_string_new(NULL);
  for (guint i = 0; i < info->n_inputs; i++) {
    g_autofree char *shape = om_shape_to_string(&info->inputs[i].shape);
    g_string_append_printf(list, "%s%s (%s %s)", i ? ", " : "", info->inputs[i].name,
                           om_type_name(info->inputs[i].type), shape);
  }
  tool_usage(error, "give one -i FILE.npy for each input of the model: %s",
             list->len ? list->str : "it has none");
}

GPtrArray *tool_load_inputs(OmModel *model, char **paths, GError **error)
{
  const OmModelInfo *info = om_model_get_info(model);
  if ((paths ? g_strv_length(paths) : 0) != info->n_inputs) {
    refuse_count(info, error);
    return NULL;
  }
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  for (guint i = 0; i < info->n_inputs; i++) {
    g_autoptr(OmTensor) stored = om_npy_load(paths[i], error);
    OmTensor *input = stored ? convert_input(&info->inputs[i], stored, error) : NULL;
    if (!input) {
      tool_blame(error, paths[i]);
      return NULL;
    }
    g_ptr_array_add(inputs, input);
  }
  return g_steal_pointer(&inputs);
}
