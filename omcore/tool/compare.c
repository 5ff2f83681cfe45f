/* omtool compare: two models, or one on two devices, on the same input. */
#include "json.h"
#include "tool.h"

#include <math.h>
#include <om/compare.h>
#include <om/npy.h>

/* Above what rounding to float16 does to a network. */
#define USUAL_TOLERANCE 0.02

typedef struct {
  char **inputs, **devices;
  char *precision, *tolerance;
  gboolean recover, json;
} Options;

static void options_clear(Options *options)
{
  g_strfreev(options->inputs);
  g_strfreev(options->devices);
  g_free(options->precision);
  g_free(options->tolerance);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

static gboolean choose_devices(const Options *options, gboolean one_model, OmDeviceOptions devices[2],
                               GError **error)
{
  guint count = options->devices ? g_strv_length(options->devices) : 0;
  if (count > 2)
    return tool_usage(error, "--device can be given once for B, or twice for A and B");
  if (one_model && !count && !options->precision)
    return tool_usage(error, "give a second model, or a --device or --precision to compare with the CPU");
  devices[0] = (OmDeviceOptions){count == 2 ? options->devices[0] : "cpu"};
  devices[1] = (OmDeviceOptions){count ? options->devices[count - 1] : "cpu"};
  return tool_parse_precision(options->precision, &devices[1].precision, error);
}

static OmComparison *open_models(const char *reference, const char *other, char **paths, GError **error)
{
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  for (char **path = paths; path && *path; path++) {
    OmTensor *tensor = om_npy_load(*path, error);
    if (!tensor) {
      tool_blame(error, *path);
      return NULL;
    }
    g_ptr_array_add(inputs, tensor);
  }
  return om_comparison_new(reference, other, paths ? inputs : NULL, error);
}

static void add_difference(JsonBuilder *json, const OmDifference *difference)
{
  json_builder_begin_object(json);
  tool_json_text(json, "name", difference->name);
  tool_json_real(json, "cosine", difference->cosine);
  tool_json_real(json, "relative", difference->relative);
  tool_json_real(json, "largest", difference->largest);
  json_builder_end_object(json);
}

static void print_json(GArray *outputs, const OmDifference *parting, gboolean agree)
{
  g_autoptr(JsonBuilder) json = json_builder_new();
  json_builder_begin_object(json);
  tool_json_bool(json, "agree", agree);
  tool_json_begin_array(json, "outputs");
  for (guint i = 0; i < outputs->len; i++)
    add_difference(json, &g_array_index(outputs, OmDifference, i));
  json_builder_end_array(json);
  if (parting->name)
    add_difference(json_builder_set_member_name(json, "parting"), parting);
  json_builder_end_object(json);
  tool_json_print(json);
}

static void print_text(GArray *outputs, const OmDifference *parting, gboolean agree, double tolerance)
{
  tool_print("%-9s  %-14s  %-13s  %s", "cosine", "relative error", "largest error", "output");
  for (guint i = 0; i < outputs->len; i++) {
    const OmDifference *output = &g_array_index(outputs, OmDifference, i);
    tool_print("%-9.6f  %-14.3g  %-13.3g  %s", output->cosine, output->relative, output->largest,
               output->name);
  }
  g_print("\nThe outputs %s a relative error of %g.\n", agree ? "agree within" : "differ by more than",
          tolerance);
  if (!parting)
    return;
  if (parting->name && isfinite(parting->relative))
    tool_print("The models part at \"%s\": the nearest layer of A differs by %.3g.", parting->name,
               parting->relative);
  else if (parting->name)
    tool_print("The models part at \"%s\": no layer of A is like it.", parting->name);
  else if (!agree)
    tool_print(
        "In float32 on the CPU no layer differs, so the device, the precision or the order of outputs does.");
}

static gboolean recover(OmComparison *comparison, GError **error)
{
  tool_progress("recovering values");
  g_autoptr(GPtrArray) added = om_comparison_recover(comparison, error);
  for (guint i = 0; added && i < added->len; i++) {
    const OmInference *inference = added->pdata[i];
    tool_note("recovered %s=%s for [%s]", inference->key, inference->value, inference->node);
  }
  if (added)
    tool_note(added->len ? "wrote the hints file beside the compiled model" : "no value is missing");
  return added != NULL;
}

static gboolean compare(OmComparison *comparison, const OmDeviceOptions devices[2], const Options *options,
                        double tolerance, gboolean one_model, GError **error)
{
  tool_progress("running both");
  g_autoptr(GArray) outputs = om_comparison_run(comparison, &devices[0], &devices[1], error);
  if (!outputs)
    return FALSE;
  gboolean agree = TRUE;
  for (guint i = 0; i < outputs->len; i++)
    agree &= g_array_index(outputs, OmDifference, i).relative <= tolerance;
  OmDifference parting = {0};
  g_autoptr(GError) obstacle = NULL;
  tool_progress("comparing layers");
  if (!agree && !one_model)
    om_comparison_find_parting(comparison, tolerance, &parting, &obstacle);
  if (options->json)
    print_json(outputs, &parting, agree);
  else
    print_text(outputs, obstacle ? NULL : &parting, agree, tolerance);
  g_free(parting.name);
  if (obstacle)
    tool_note("the layers cannot be compared: %s", obstacle->message);
  return agree || !options->tolerance ||
         om_fail(error, OM_ERROR_INVALID, "the outputs differ by more than %s", options->tolerance);
}

gboolean tool_compare(int argc, char **argv, GError **error)
{
  g_auto(Options) options = {0};
  const GOptionEntry entries[] = {
      {"input", 'i', 0, G_OPTION_ARG_FILENAME_ARRAY, &options.inputs, "Once for each input (default: noise)",
       "FILE.npy"},
      {"device", 'd', 0, G_OPTION_ARG_STRING_ARRAY, &options.devices,
       "Where B runs; twice, where A and B run (default: cpu)", "DEVICE"},
      {"precision", 0, 0, G_OPTION_ARG_STRING, &options.precision, "For B: f32 (the default) or bf16",
       "TYPE"},
      {"tolerance", 0, 0, G_OPTION_ARG_STRING, &options.tolerance,
       "Fail if an output's relative error is above this (default: only report, against 0.02)", "ERROR"},
      {"recover", 0, 0, G_OPTION_ARG_NONE, &options.recover,
       "First write the values that the compiled model has lost to its hints file, from its source"},
      {"json", 0, 0, G_OPTION_ARG_NONE, &options.json, "Print JSON"},
      {0},
  };
  OmDeviceOptions devices[2];
  if (!tool_parse(&argc, &argv, "A [B]", entries, error) ||
      !choose_devices(&options, argc == 2, devices, error))
    return FALSE;
  char *end = NULL;
  double tolerance = options.tolerance ? g_ascii_strtod(options.tolerance, &end) : USUAL_TOLERANCE;
  if (end && (end == options.tolerance || *end || !(tolerance >= 0)))
    return tool_usage(error, "--tolerance must be a number from 0 up");
  g_autoptr(OmComparison) comparison = open_models(argv[1], argv[argc - 1], options.inputs, error);
  return comparison && (!options.recover || recover(comparison, error)) &&
         compare(comparison, devices, &options, tolerance, argc == 2, error);
}
