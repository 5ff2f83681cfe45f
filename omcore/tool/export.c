/* omtool export: a compiled model in the container that phones load. */
#include "tool.h"

#include <om/file.h>

static gboolean parse_platform(const char *name, OmMobilePlatform *platform, GError **error)
{
  gboolean x90 = !name || g_ascii_strcasecmp(name, "KirinX90") == 0;
  *platform = x90 ? OM_MOBILE_KIRIN_X90 : OM_MOBILE_KIRIN_9030;
  return x90 || g_ascii_strcasecmp(name, "Kirin9030") == 0 ||
         tool_usage(error, "--platform must be KirinX90 or Kirin9030, not \"%s\"", name);
}

gboolean tool_export(int argc, char **argv, GError **error)
{
  g_autofree char *output = NULL, *platform_name = NULL;
  gboolean mobile = FALSE, external_weights = FALSE;
  const GOptionEntry entries[] = {
      {"mobile", 0, 0, G_OPTION_ARG_NONE, &mobile, "Write the mobile container (required)", NULL},
      {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "The file to write (required)", "OUT.omc"},
      {"platform", 0, 0, G_OPTION_ARG_STRING, &platform_name, "KirinX90 (the default) or Kirin9030", "NAME"},
      {"external-weights", 0, 0, G_OPTION_ARG_NONE, &external_weights,
       "Put the weights in SubGraph_0.weight, beside the output", NULL},
      {NULL},
  };
  OmMobilePlatform platform;
  if (!tool_parse(&argc, &argv, "IN.om", entries, error) || !parse_platform(platform_name, &platform, error))
    return FALSE;
  if (!mobile)
    return tool_usage(error, "the format to write is missing, and --mobile is the only one");
  if (!tool_check_output(output, (const char *[]){argv[1]}, 1, error))
    return FALSE;
  tool_progress("exporting %s", argv[1]);
  g_autoptr(OmFile) file = om_file_open(argv[1], error);
  return (file && om_file_export_mobile(file, output, platform, external_weights, error)) ||
         tool_blame(error, argv[1]);
}
