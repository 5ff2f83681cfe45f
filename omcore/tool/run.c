/* omtool run: one execution, from .npy files to .npy files. */
#include "load.h"

#include <errno.h>
#include <om/npy.h>

static gboolean save_outputs(const OmModelInfo *info, GPtrArray *outputs, const char *folder, GError **error)
{
  if (g_mkdir_with_parents(folder, 0777) != 0)
    return om_fail(error, OM_ERROR_SETTINGS, "the folder %s cannot be made (%s); give another with -o",
                   folder, g_strerror(errno));
  for (guint o = 0; o < outputs->len; o++) {
    OmTensor *output = outputs->pdata[o];
    g_autofree char *name = g_strdup_printf("output_%u.npy", o);
    g_autofree char *path = g_build_filename(folder, name, NULL);
    if (!om_npy_save(output, path, error))
      return tool_blame(error, path);
    g_autofree char *shape = om_shape_to_string(&output->shape);
    tool_print("%s  %s  %s %s", path, info->outputs[o].name, om_type_name(output->type), shape);
  }
  return TRUE;
}

gboolean tool_run(int argc, char **argv, GError **error)
{
  g_auto(GStrv) input_paths = NULL;
  g_autofree char *folder = NULL;
  g_auto(ToolDevice) device = {0};
  const GOptionEntry entries[] = {
      {"input", 'i', 0, G_OPTION_ARG_FILENAME_ARRAY, &input_paths,
       "Once for each input, in the model's order", "FILE.npy"},
      {"output", 'o', 0, G_OPTION_ARG_FILENAME, &folder, "The folder for output_0.npy, output_1.npy, ...",
       "DIR"},
      TOOL_DEVICE_ENTRIES(device),
      {0},
  };
  if (!tool_parse(&argc, &argv, "MODEL", entries, error))
    return FALSE;
  if (!folder || !*folder)
    return tool_usage(error, "-o DIR is missing");

  g_autoptr(OmModel) model = tool_load_model(argv[1], &device, error);
  g_autoptr(GPtrArray) inputs = model ? tool_load_inputs(model, input_paths, error) : NULL;
  if (!inputs)
    return FALSE;
  tool_progress("running %s", argv[1]);
  g_autoptr(GPtrArray) outputs = om_model_run(model, (OmTensor **)inputs->pdata, inputs->len, NULL, error);
  if (!outputs)
    return tool_blame(error, argv[1]);
  tool_warn(argv[1], om_model_get_loss(model));
  return save_outputs(om_model_get_info(model), outputs, folder, error);
}
