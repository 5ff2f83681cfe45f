/* omtool convert: an ONNX model as an .om file, for the CPU engine or, through the vendor's compiler, for a
 * chip. */
#include "tool.h"

#include <om/om.h>

typedef struct {
  char *output, *batch, *aipp, *soc;
  char **compiler_arguments;
  gboolean no_aipp, external_weights;
  OmRecipeSettings recipe;
} Options;

static void options_clear(Options *options)
{
  const OmRecipeSettings *recipe = &options->recipe;
  const char *texts[] = {options->output, options->batch,        options->aipp,      options->soc,
                         recipe->family,  recipe->channel_order, recipe->mean,       recipe->std,
                         recipe->fit,     recipe->pad_value,     recipe->input_size, recipe->labels};
  for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
    g_free((char *)texts[i]);
  g_strfreev(options->compiler_arguments);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

typedef struct {
  const Options *options;
  const char *path;
  const OmModelInfo *info;
  const GArray *batches; /* guint, ascending */
  OmShape *shapes;       /* of the inputs */
} Conversion;

static int compare_sizes(gconstpointer a, gconstpointer b)
{
  return (int)*(const guint *)a - (int)*(const guint *)b;
}

static gboolean check_usage(const Options *options, GError **error)
{
  if (options->aipp && options->no_aipp)
    return tool_usage(error, "--aipp and --no-aipp exclude each other");
  if (!options->soc && (options->compiler_arguments || options->no_aipp))
    return tool_usage(error, "--atc and --no-aipp are for the vendor's compiler, so they need --soc");
  if (options->soc && options->external_weights)
    return tool_usage(error, "--external-weights is for CPU files, so it cannot go with --soc");
  return TRUE;
}

static gboolean parse_options(Options *options, int *argc, char ***argv, GError **error)
{
  OmRecipeSettings *recipe = &options->recipe;
  g_autofree char *families = om_family_list();
  g_autofree char *family_help = g_strconcat("The model's family, if it is not recognised: ", families, NULL);
  const GOptionEntry entries[] = {
      {"output", 'o', 0, G_OPTION_ARG_FILENAME, &options->output, "The file to write (required)", "OUT.om"},
      {"family", 0, 0, G_OPTION_ARG_STRING, &recipe->family, family_help, "NAME"},
      {"labels", 0, 0, G_OPTION_ARG_FILENAME, &recipe->labels, "Store these labels, one a line", "FILE"},
      {"mean", 0, 0, G_OPTION_ARG_STRING, &recipe->mean, "input = (pixel - mean) / std, on 0..255", "A,B,C"},
      {"std", 0, 0, G_OPTION_ARG_STRING, &recipe->std, "See --mean", "A,B,C"},
      {"channel-order", 0, 0, G_OPTION_ARG_STRING, &recipe->channel_order, "rgb or bgr", "ORDER"},
      {"fit", 0, 0, G_OPTION_ARG_STRING, &recipe->fit, "stretch, letterbox, top-left or crop", "FIT"},
      {"pad-value", 0, 0, G_OPTION_ARG_STRING, &recipe->pad_value, "The grey around a fitted frame",
       "0..255"},
      {"input-size", 0, 0, G_OPTION_ARG_STRING, &recipe->input_size, "For a model of dynamic size", "WxH"},
      {"batch", 0, 0, G_OPTION_ARG_STRING, &options->batch, "Write a gear for each batch size", "1,2,4,8"},
      {"aipp", 0, 0, G_OPTION_ARG_FILENAME, &options->aipp, "Put in the preprocessing of this AIPP file",
       "FILE"},
      {"external-weights", 0, 0, G_OPTION_ARG_NONE, &options->external_weights,
       "Put the weights in the folder \"weight\", beside the output", NULL},
      {"soc", 0, 0, G_OPTION_ARG_STRING, &options->soc, "Compile for this chip, with the vendor's atc",
       "NAME"},
      {"no-aipp", 0, 0, G_OPTION_ARG_NONE, &options->no_aipp, "With --soc: keep the network's own input",
       NULL},
      {"atc", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->compiler_arguments,
       "With --soc: one more argument for atc; may be repeated", "--NAME=VALUE"},
      {NULL},
  };
  return tool_parse(argc, argv, "IN.onnx", entries, error) && check_usage(options, error) &&
         tool_check_output(options->output, (const char *[]){(*argv)[1], recipe->labels, options->aipp}, 3,
                           error);
}

static OmFeed *make_feed(const Conversion *conversion, const OmRecipeSettings *settings, GError **error)
{
  g_autoptr(OmRecipe) recipe = om_recipe_new(conversion->info, conversion->path, settings, error);
  return recipe ? om_feed_new(recipe, NULL, error) : NULL;
}

static gboolean is_known_but_batch(OmShape shape)
{
  shape.dims[0] = 1;
  return om_shape_count(&shape) >= 0;
}

/* Gears, AIPP and the vendor's compiler need all but the batch fixed, and the recipe knows the picture's
 * size. */
static gboolean fix_sizes(Conversion *conversion, GError **error)
{
  /* The normalisation has no bearing on that, so it need not be known. */
  OmRecipeSettings settings = conversion->options->recipe;
  settings.mean = "0";
  settings.std = "1";
  g_autoptr(OmFeed) feed = NULL;
  for (guint i = 0; i < conversion->info->n_inputs; i++) {
    OmShape *shape = &conversion->shapes[i];
    if (is_known_but_batch(*shape))
      continue;
    if (!feed && !(feed = make_feed(conversion, &settings, error))) {
      g_prefix_error(error, "input %s needs a fixed size, but ", conversion->info->inputs[i].name);
      return FALSE;
    }
    int64_t batch = shape->rank > 0 ? shape->dims[0] : 1;
    *shape = feed->shapes[i];
    shape->dims[0] = shape->rank == 4 ? batch : shape->dims[0];
  }
  return TRUE;
}

static gboolean infer_at(const Conversion *conversion, const OmGraph *graph, int64_t batch, OmShape *outputs,
                         GError **error)
{
  guint count = conversion->info->n_inputs;
  g_autofree OmShape *inputs = g_memdup2(conversion->shapes, count * sizeof *inputs);
  for (guint i = 0; i < count; i++)
    if (inputs[i].rank > 0 && inputs[i].dims[0] < 0)
      inputs[i].dims[0] = batch;
  return om_graph_infer_outputs(graph, inputs, outputs, error);
}

/* Many models declare a free batch, and yet have a batch of 1 built into a Reshape.
 * @builder: (nullable) is told the shapes of each gear. */
static gboolean infer_free_batch(const Conversion *conversion, const OmGraph *graph, const OmShape *single,
                                 OmBuilder *builder)
{
  guint count = conversion->info->n_outputs;
  g_autofree OmShape *outputs = g_new(OmShape, count);
  for (guint gear = 0; gear < conversion->batches->len; gear++) {
    guint batch = g_array_index(conversion->batches, guint, gear);
    tool_progress("working out the shapes at a batch of %u", batch);
    if (!infer_at(conversion, graph, batch, outputs, NULL))
      return FALSE;
    for (guint i = 0; i < count; i++) {
      if (single[i].rank > 0 && single[i].dims[0] == 1 && outputs[i].dims[0] != batch)
        return FALSE;
      if (builder)
        om_builder_set_gear_output(builder, gear, i, &outputs[i]);
    }
  }
  return TRUE;
}

static gboolean set_gears(Conversion *conversion, const OmGraph *graph, OmBuilder *builder, GError **error)
{
  const OmModelInfo *info = conversion->info;
  const GArray *batches = conversion->batches;
  g_autofree int64_t *gears = g_new(int64_t, batches->len);
  om_type_convert(gears, OM_TYPE_INT64, batches->data, OM_TYPE_UINT32, batches->len);
  om_builder_set_gears(builder, OM_GEARS_BATCH, gears, batches->len, 1);

  g_autofree OmShape *single = g_new(OmShape, info->n_outputs);
  if (!infer_at(conversion, graph, 1, single, error))
    return FALSE;
  gboolean declared_free = FALSE;
  for (guint i = 0; i < info->n_inputs; i++)
    declared_free |= om_shape_count(&conversion->shapes[i]) < 0;
  if (declared_free && infer_free_batch(conversion, graph, single, builder))
    return TRUE;

  for (guint i = 0; i < info->n_inputs; i++)
    if (om_shape_count(&conversion->shapes[i]) < 0)
      conversion->shapes[i].dims[0] = 1;
  for (guint gear = 0; gear < batches->len; gear++) {
    for (guint i = 0; i < info->n_outputs; i++) {
      OmShape shape = single[i];
      shape.dims[0] = shape.dims[0] == 1 ? gears[gear] : OM_UNKNOWN;
      om_builder_set_gear_output(builder, gear, i, &shape);
    }
  }
  return TRUE;
}

/* With fixed inputs this also finds a network that could never run. */
static gboolean set_outputs(const Conversion *conversion, const OmGraph *graph, OmBuilder *builder,
                            GError **error)
{
  const OmModelInfo *info = conversion->info;
  for (guint i = 0; i < info->n_inputs; i++)
    if (om_shape_count(&conversion->shapes[i]) < 0 || !om_type_size(info->inputs[i].type))
      return TRUE;
  g_autofree OmShape *outputs = g_new(OmShape, info->n_outputs);
  if (!om_graph_infer_outputs(graph, conversion->shapes, outputs, error))
    return FALSE;
  for (guint i = 0; i < info->n_outputs; i++)
    om_builder_set_gear_output(builder, 0, i, &outputs[i]);
  return TRUE;
}

static OmBuilder *convert_for_cpu(Conversion *conversion, GError **error)
{
  const Options *options = conversion->options;
  g_autoptr(OmGraph) graph = om_graph_load(conversion->path, error);
  if (!graph || !om_graph_check_operators(graph, error))
    return NULL;
  if ((options->batch || options->aipp) && !fix_sizes(conversion, error))
    return NULL;
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  if (!(options->batch ? set_gears(conversion, graph, builder, error)
                       : set_outputs(conversion, graph, builder, error)))
    return NULL;
  for (guint i = 0; i < conversion->info->n_inputs; i++)
    om_builder_set_input_shape(builder, i, &conversion->shapes[i]);
  return !options->aipp || om_builder_load_aipp(builder, options->aipp, error) ? g_steal_pointer(&builder)
                                                                               : NULL;
}

static void show_compiler(const char *line, gpointer timer)
{
  tool_progress("compiling with atc: %.0f s", g_timer_elapsed(timer, NULL));
}

/* The compiler gives any model the batch that it is asked for, even where that mixes the frames. A network
 * whose shapes we cannot work out is taken on trust. */
static gboolean check_batch_is_free(Conversion *conversion, GError **error)
{
  const OmModelInfo *info = conversion->info;
  for (guint i = 0; i < info->n_inputs; i++)
    conversion->shapes[i].dims[0] = OM_UNKNOWN;
  g_autoptr(OmGraph) graph = om_graph_load(conversion->path, NULL);
  g_autofree OmShape *single = g_new(OmShape, info->n_outputs);
  if (!graph || !infer_at(conversion, graph, 1, single, NULL) ||
      infer_free_batch(conversion, graph, single, NULL))
    return TRUE;
  return om_fail(
      error, OM_ERROR_UNSUPPORTED,
      "a batch of 1 is built into the network; export it with a dynamic batch, or leave out --batch");
}

static OmBuilder *convert_for_chip(Conversion *conversion, GError **error)
{
  const Options *options = conversion->options;
  if (!fix_sizes(conversion, error) || (options->batch && !check_batch_is_free(conversion, error)))
    return NULL;
  for (guint i = 0; i < conversion->info->n_inputs; i++)
    if (om_shape_count(&conversion->shapes[i]) < 0)
      conversion->shapes[i].dims[0] = 1;
  g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();
  if (options->compiler_arguments)
    g_strv_builder_addv(arguments, (const char **)options->compiler_arguments);
  g_autofree char *aipp = options->aipp ? g_strconcat("--insert_op_conf=", options->aipp, NULL) : NULL;
  if (aipp)
    g_strv_builder_add(arguments, aipp);
  g_auto(GStrv) argument_list = g_strv_builder_end(arguments);
  /* A model whose recipe is not known may take no pictures at all, and keeps its input. */
  g_autoptr(OmFeed) feed =
      options->aipp || options->no_aipp ? NULL : make_feed(conversion, &options->recipe, NULL);
  g_autoptr(GTimer) timer = g_timer_new();
  OmCompileOptions compile = {
      .soc = options->soc,
      .input_shapes = conversion->shapes,
      .batch_sizes = (const guint *)conversion->batches->data,
      .n_batch_sizes = conversion->batches->len,
      .image = feed ? &feed->image : NULL,
      .image_input = feed ? feed->image_input : 0,
      .arguments = (const char *const *)argument_list,
      .progress = show_compiler,
      .user_data = timer,
  };
  g_autoptr(GBytes) bytes = om_ascend_compile(conversion->path, &compile, NULL, error);
  g_autoptr(OmFile) file = bytes ? om_file_new(bytes, NULL, error) : NULL;
  return file ? om_builder_new_from_file(file, error) : NULL;
}

static void store_entry(gpointer key, gpointer value, gpointer builder)
{
  om_builder_set_metadata(builder, key, value);
}

/* Static AIPP has taken it over, while dynamic AIPP is set from the recipe when the model runs. */
static gboolean leave_normalisation_to_aipp(const Conversion *conversion, OmBuilder *builder, GError **error)
{
  const Options *options = conversion->options;
  for (guint i = 0; i < conversion->info->n_inputs; i++) {
    const OmAipp *aipp = om_builder_get_aipp(builder, i);
    if (!aipp || aipp->dynamic)
      continue;
    if (options->aipp && (options->recipe.mean || options->recipe.std))
      return tool_usage(error, "static AIPP sets the normalisation, so leave out --mean and --std");
    om_builder_set_metadata(builder, "om.mean", NULL);
    om_builder_set_metadata(builder, "om.std", NULL);
  }
  return TRUE;
}

static gboolean convert(const char *path, const Options *options, const GArray *batches, GError **error)
{
  tool_progress("reading %s", path);
  g_autoptr(OmFile) file = om_file_open(path, error);
  if (!file)
    return FALSE;
  if (om_file_get_summary(file)->kind != OM_FILE_ONNX)
    return om_fail(error, OM_ERROR_UNSUPPORTED,
                   "only ONNX can be converted, and this is an .om file already");
  const OmModelInfo *info = om_file_get_info(file);
  g_autoptr(GHashTable) recipe = om_recipe_make_metadata(info, path, &options->recipe, error);
  if (!recipe)
    return FALSE;
  g_autofree OmShape *shapes = g_new(OmShape, info->n_inputs);
  for (guint i = 0; i < info->n_inputs; i++)
    shapes[i] = info->inputs[i].shape;

  Conversion conversion = {options, path, info, batches, shapes};
  g_autoptr(OmBuilder) builder =
      options->soc ? convert_for_chip(&conversion, error) : convert_for_cpu(&conversion, error);
  if (!builder)
    return FALSE;
  g_hash_table_foreach(info->metadata, store_entry, builder);
  g_hash_table_foreach(recipe, store_entry, builder);
  if (!leave_normalisation_to_aipp(&conversion, builder, error))
    return FALSE;
  tool_progress("writing %s", options->output);
  return (options->external_weights ? om_builder_write_external : om_builder_write)(builder, options->output,
                                                                                    error);
}

gboolean tool_convert(int argc, char **argv, GError **error)
{
  g_auto(Options) options = {0};
  g_autoptr(GArray) batches = g_array_new(FALSE, FALSE, sizeof(guint));
  if (!parse_options(&options, &argc, &argv, error) ||
      !tool_parse_batches(options.batch, OM_MAX_BATCH_GEAR, batches, error))
    return FALSE;
  g_array_sort(batches, compare_sizes);
  return convert(argv[1], &options, batches, error) || tool_blame(error, argv[1]);
}
