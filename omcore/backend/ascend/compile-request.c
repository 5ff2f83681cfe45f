/* From options to the arguments of the vendor's compiler. */
#include "aipp.h"
#include "compile.h"

#include <string.h>

#define MAX_GEARS 100

static gboolean is_option(const char *argument, const char *name)
{
  return g_str_has_prefix(argument, name) && argument[strlen(name)] == '=';
}

static gboolean caller_sets(const OmCompileOptions *options, const char *name)
{
  for (const char *const *argument = options->arguments; argument && *argument; argument++)
    if (is_option(*argument, name))
      return TRUE;
  return FALSE;
}

static gboolean check_options(const OmCompileOptions *options, GError **error)
{
  static const char *const ours[] = {"--model", "--output", "--framework", "--soc_version", "--mode"};
  if (!options->soc || !g_regex_match_simple("^[A-Za-z0-9_-]+$", options->soc, G_REGEX_DOLLAR_ENDONLY, 0))
    return om_fail(error, OM_ERROR_SETTINGS,
                   "\"%s\" is not the name of a chip; `omtool doctor` prints it, such as Ascend310P3",
                   options->soc ? options->soc : "");
  for (guint i = 0; i < G_N_ELEMENTS(ours); i++)
    if (caller_sets(options, ours[i]))
      return om_fail(error, OM_ERROR_SETTINGS, "%s cannot be passed to the compiler", ours[i]);
  if (options->n_batch_sizes > MAX_GEARS)
    return om_fail(error, OM_ERROR_LIMIT, "the compiler takes at most %d batch sizes", MAX_GEARS);
  for (guint i = 0; i < options->n_batch_sizes; i++)
    for (guint j = 0; j <= i; j++)
      if (j < i ? options->batch_sizes[j] == options->batch_sizes[i] : options->batch_sizes[i] == 0)
        return om_fail(error, OM_ERROR_SETTINGS, "batch sizes must be positive and differ from each other");
  return TRUE;
}

/* For a single run, with the first batch size if there are several. */
static gboolean settle_shape(const OmModelInfo *info, guint input, const OmCompileOptions *options,
                             OmShape *shape, GError **error)
{
  const OmTensorInfo *declared = &info->inputs[input];
  *shape = options->input_shapes ? options->input_shapes[input] : declared->shape;
  if (shape->rank > 0 && options->n_batch_sizes)
    shape->dims[0] = options->batch_sizes[0];
  else if (shape->rank > 0 && shape->dims[0] == OM_UNKNOWN)
    shape->dims[0] = 1;
  if (om_shape_count(shape) != OM_UNKNOWN)
    return TRUE;
  g_autofree char *text = om_shape_to_string(shape);
  return om_fail(error, OM_ERROR_SETTINGS, "input \"%s\" has the shape %s; give the size to compile it for",
                 declared->name, text);
}

static gboolean add_shapes(OmAtcRequest *request, const OmModelInfo *info, const OmShape *shapes,
                           gboolean geared, GError **error)
{
  gboolean needed = geared;
  for (guint i = 0; i < info->n_inputs; i++)
    needed |= !om_shape_equal(&shapes[i], &info->inputs[i].shape);
  if (!needed)
    return TRUE;

  g_autoptr(GString) text = g_string_new(NULL);
  for (guint i = 0; i < info->n_inputs; i++) {
    if (shapes[i].rank == 0)
      continue;
    if (strchr(info->inputs[i].name, ';'))
      return om_fail(error, OM_ERROR_UNSUPPORTED,
                     "the compiler cannot be given the shape of \"%s\"; rename that input",
                     info->inputs[i].name);
    g_string_append_printf(text, "%s%s", text->len ? ";" : "", info->inputs[i].name);
    for (int d = 0; d < shapes[i].rank; d++)
      g_string_append_printf(text, "%c%" G_GINT64_FORMAT, d ? ',' : ':',
                             geared && !d ? -1 : shapes[i].dims[d]);
  }
  g_ptr_array_add(request->arguments, g_strconcat("--input_shape=", text->str, NULL));
  return TRUE;
}

static void add_gears(OmAtcRequest *request, const OmCompileOptions *options)
{
  GString *text = g_string_new("--dynamic_batch_size=");
  for (guint i = 0; i < options->n_batch_sizes; i++)
    g_string_append_printf(text, "%s%u", i ? "," : "", options->batch_sizes[i]);
  g_ptr_array_add(request->arguments, g_string_free(text, FALSE));
}

/* The compiler puts AIPP only in front of an ONNX input that is NCHW and float32. */
static void add_aipp(OmAtcRequest *request, OmType type, const OmShape *shape,
                     const OmCompileOptions *options)
{
  OmImageFormat wanted = *options->image;
  if (type != OM_TYPE_FLOAT32 || shape->rank != 4 || shape->dims[1] != wanted.channels ||
      wanted.layout != OM_IMAGE_PLANAR)
    return;
  wanted.height = (int)MIN(shape->dims[2], G_MAXINT);
  wanted.width = (int)MIN(shape->dims[3], G_MAXINT);
  OmAipp aipp;
  /* HiSilicon's camera chips read only rows of a multiple of 16 bytes. */
  gboolean rows_fit = g_str_has_prefix(options->soc, "Ascend") || wanted.width % 16 == 0;
  if (!rows_fit || !om_npu_aipp_design(&aipp, &wanted))
    return;
  request->aipp = om_npu_aipp_to_text(&aipp, options->image_input);
  g_ptr_array_add(request->arguments, g_strdup("--insert_op_conf=" OM_ATC_AIPP_FILE));
  if (!caller_sets(options, "--input_format"))
    g_ptr_array_add(request->arguments, g_strdup("--input_format=NCHW"));
}

/* The compiler runs in a folder of its own, so files are named in full. */
static gboolean add_callers_argument(OmAtcRequest *request, const char *argument, GError **error)
{
  const char *equals = strchr(argument, '=');
  if (!g_str_has_prefix(argument, "--") || !equals)
    return om_fail(error, OM_ERROR_SETTINGS, "write the compiler's option \"%s\" as --name=value", argument);
  g_autofree char *value = g_file_test(equals + 1, G_FILE_TEST_IS_REGULAR)
                               ? g_canonicalize_filename(equals + 1, NULL)
                               : g_strdup(equals + 1);
  g_ptr_array_add(request->arguments, g_strdup_printf("%.*s=%s", (int)(equals - argument), argument, value));
  return TRUE;
}

static gboolean add_inputs(OmAtcRequest *request, const OmModelInfo *info, const OmCompileOptions *options,
                           GError **error)
{
  g_autofree OmShape *shapes = g_new(OmShape, info->n_inputs);
  for (guint i = 0; i < info->n_inputs; i++)
    if (!settle_shape(info, i, options, &shapes[i], error))
      return FALSE;
  gboolean geared = options->n_batch_sizes > 1;
  if (!add_shapes(request, info, shapes, geared, error))
    return FALSE;
  if (geared)
    add_gears(request, options);
  guint picture = options->image_input;
  if (options->image && picture < info->n_inputs && !caller_sets(options, "--insert_op_conf"))
    add_aipp(request, info->inputs[picture].type, &shapes[picture], options);
  return TRUE;
}

gboolean om_atc_request_init(OmAtcRequest *request, const OmModelInfo *info, const OmCompileOptions *options,
                             GError **error)
{
  *request = (OmAtcRequest){g_ptr_array_new_with_free_func(g_free)};
  if (!check_options(options, error))
    return FALSE;
  g_ptr_array_add(request->arguments, g_strdup("--framework=5"));
  g_ptr_array_add(request->arguments, g_strconcat("--soc_version=", options->soc, NULL));
  /* A caller who states the shapes in the compiler's own terms states gears and AIPP too. */
  if (!caller_sets(options, "--input_shape") && !add_inputs(request, info, options, error))
    return FALSE;
  for (const char *const *argument = options->arguments; argument && *argument; argument++)
    if (!add_callers_argument(request, *argument, error))
      return FALSE;
  return TRUE;
}

void om_atc_request_clear(OmAtcRequest *request)
{
  g_clear_pointer(&request->arguments, g_ptr_array_unref);
  g_clear_pointer(&request->aipp, g_free);
}
