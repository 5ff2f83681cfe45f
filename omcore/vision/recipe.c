#include "vision/recipe.h"

#include "format/disk.h"

#include <string.h>

#define METADATA_PREFIX "om."
#define METADATA_VERSION "1"

/* Returns: (transfer full) (nullable): "m.om.SUFFIX" or else "m.SUFFIX", whichever exists. */
static char *find_named_after(const char *path, const char *suffix)
{
  const char *dot = strrchr(path, '.');
  int lengths[] = {(int)strlen(path), dot && !strchr(dot, G_DIR_SEPARATOR) ? (int)(dot - path) : 0};
  for (guint i = 0; i < G_N_ELEMENTS(lengths) && lengths[i] > 0; i++) {
    g_autofree char *name = g_strdup_printf("%.*s.%s", lengths[i], path, suffix);
    if (g_file_test(name, G_FILE_TEST_IS_REGULAR))
      return g_steal_pointer(&name);
  }
  return NULL;
}

static char *find_in_folder(const char *path, const char *name)
{
  g_autofree char *folder = g_path_get_dirname(path);
  g_autofree char *found = g_build_filename(folder, name, NULL);
  return g_file_test(found, G_FILE_TEST_IS_REGULAR) ? g_steal_pointer(&found) : NULL;
}

static gboolean offer_files(OmSettings *settings, const char *path, const char *input_name, GError **error)
{
  g_autofree char *modelinfo = find_named_after(path, "modelinfo");
  g_autofree char *labels = find_named_after(path, "labels");
  g_autofree char *names = find_named_after(path, "names");
  g_autofree char *yaml = find_in_folder(path, "metadata.yaml");
  g_autofree char *folder_labels = find_in_folder(path, "labels.txt");
  return (!modelinfo || (om_file_check_beside(modelinfo, path, error) &&
                         om_settings_offer_modelinfo(settings, modelinfo, path, input_name, error))) &&
         om_settings_offer_labels_beside(settings, labels ? labels : names, path, error) &&
         (!yaml || (om_file_check_beside(yaml, path, error) &&
                    om_settings_offer_ultralytics_file(settings, yaml, error))) &&
         om_settings_offer_labels_beside(settings, folder_labels, path, error);
}

static gboolean offer_metadata(OmSettings *settings, GHashTable *metadata, GError **error)
{
  static const char origin[] = "the model's metadata";
  const char *version = g_hash_table_lookup(metadata, METADATA_PREFIX "version");
  if (version && !g_str_equal(version, METADATA_VERSION))
    return om_fail(error, OM_ERROR_UNSUPPORTED,
                   "the settings in the model are of version %s, which needs a later release of gst-om",
                   version);
  for (OmKey key = 0; key < OM_N_KEYS; key++) {
    g_autofree char *name = g_strconcat(METADATA_PREFIX, om_key_name(key), NULL);
    const char *text = g_hash_table_lookup(metadata, name);
    if (!om_settings_offer(settings, key, text, origin, error))
      return FALSE;
  }
  const char *labels = g_hash_table_lookup(metadata, METADATA_PREFIX "labels");
  if (labels && !settings->labels &&
      !om_settings_take_labels(settings, om_labels_parse(labels, origin, error), origin))
    return FALSE;
  return om_settings_offer_ultralytics_metadata(settings, metadata, error);
}

/* Every source but the family. */
static gboolean gather(OmSettings *settings, const OmModelInfo *info, const char *path,
                       const OmRecipeSettings *given, GError **error)
{
  const char *input_name = info->n_inputs > 0 ? info->inputs[0].name : NULL;
  if ((given && !om_settings_offer_all(settings, given, error)) ||
      (path && !offer_files(settings, path, input_name, error)) ||
      (info->metadata && !offer_metadata(settings, info->metadata, error)))
    return FALSE;
  if (settings->described_as && om_family_is_form_of(settings->described_as, settings->family))
    settings->family = settings->described_as;
  return TRUE;
}

static gboolean offer_families(OmRecipe *recipe, const OmModelInfo *info, GError **error)
{
  OmSettings *settings = &recipe->settings;
  gboolean windowed = recipe->window.width > 0;
  OmSignature signature = {info, windowed ? recipe->window.width : recipe->image.width,
                           windowed ? recipe->window.height : recipe->image.height,
                           settings->labels ? settings->labels->len : 0};
  if (settings->unknown_task && !settings->family)
    return om_fail(error, OM_ERROR_SETTINGS,
                   "the %s is none of detect, pose, segment, obb and classify; correct it, or set family",
                   settings->unknown_task);
  const OmFamily *evident = settings->described_as;
  if (!evident || !evident->preparation->std)
    evident = om_family_recognise(&signature);
  if (!settings->family)
    settings->family = evident ? evident : om_family_find("raw");
  /* A family that says nothing of preparation, such as `raw`, leaves it to the one that the model shows. */
  const OmRecipeSettings *own = settings->family->preparation;
  recipe->prepared_as = evident && !own->mean && !own->std ? evident : settings->family;
  return om_settings_offer_all(settings, own, error) &&
         om_settings_offer_all(settings, recipe->prepared_as->preparation, error);
}

static OmModelInfo *copy_info(const OmModelInfo *info)
{
  OmModelInfo *copy = om_model_info_new(info->n_inputs, info->n_outputs);
  for (guint i = 0; i < info->n_inputs + info->n_outputs; i++) {
    OmTensorInfo *to = i < info->n_inputs ? &copy->inputs[i] : &copy->outputs[i - info->n_inputs];
    *to = i < info->n_inputs ? info->inputs[i] : info->outputs[i - info->n_inputs];
    to->name = g_strdup(to->name ? to->name : "");
    to->aipp = NULL;
  }
  copy->gear_kind = info->gear_kind;
  copy->n_gears = info->n_gears;
  copy->gear_length = info->gear_length;
  copy->gears = g_memdup2(info->gears, sizeof(int64_t) * info->n_gears * info->gear_length);
  return copy;
}

static gboolean is_set(const char *text)
{
  return text && *text;
}

OmRecipe *om_recipe_new(const OmModelInfo *info, const char *path, const OmRecipeSettings *settings,
                        GError **error)
{
  g_autoptr(OmRecipe) recipe = g_atomic_rc_box_new0(OmRecipe);
  recipe->info = copy_info(info);
  if (!gather(&recipe->settings, info, path, settings, error) || !om_recipe_find_image(recipe, info, error))
    return NULL;
  const OmAipp *aipp = info->inputs[recipe->image_input].aipp;
  if (aipp && !aipp->dynamic && settings && (is_set(settings->mean) || is_set(settings->std))) {
    om_fail(error, OM_ERROR_SETTINGS,
            "the model has its normalisation compiled in as AIPP; leave mean and std unset");
    return NULL;
  }
  gboolean stated = recipe->settings.text[OM_KEY_MEAN] || recipe->settings.text[OM_KEY_STD];
  if (!offer_families(recipe, info, error) || !om_recipe_set_normalisation(recipe, aipp, stated, error))
    return NULL;
  om_recipe_count_classes(recipe, path);
  return g_steal_pointer(&recipe);
}

OmRecipe *om_recipe_ref(OmRecipe *recipe)
{
  return g_atomic_rc_box_acquire(recipe);
}

static void recipe_clear(gpointer data)
{
  OmRecipe *recipe = data;
  om_model_info_free(recipe->info);
  om_settings_clear(&recipe->settings);
}

void om_recipe_unref(OmRecipe *recipe)
{
  if (recipe)
    g_atomic_rc_box_release_full(recipe, recipe_clear);
}

const char *om_recipe_get_family(const OmRecipe *recipe)
{
  return recipe->settings.family->name;
}

GPtrArray *om_recipe_get_labels(const OmRecipe *recipe)
{
  return recipe->settings.labels;
}

int om_recipe_find_output(const OmRecipe *recipe, const char *prefix)
{
  for (guint i = 0; i < recipe->info->n_outputs; i++)
    if (g_str_has_prefix(om_output_name(recipe->info->outputs[i].name), prefix))
      return (int)i;
  return -1;
}

/* Decodes outputs of zeros, where their shapes are known, so that a family or labels which do not fit the
 * model are refused before they are stored in it. */
static gboolean try_decoding(OmRecipe *recipe, GError **error)
{
  g_autoptr(OmFeed) feed = om_feed_new(recipe, NULL, NULL);
  OmMapping mapping;
  if (!feed || !recipe->settings.family->decode || recipe->settings.family->registered ||
      !om_mapping_init(&mapping, &(OmFrame){.width = 1, .height = 1}, feed->image.width, feed->image.height,
                       OM_FIT_STRETCH, NULL))
    return TRUE;
  g_autoptr(GPtrArray) tensors = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  for (guint i = 0; i < recipe->info->n_outputs; i++) {
    OmShape shape = recipe->info->outputs[i].shape;
    shape.dims[0] = 1;
    OmTensor *tensor = om_shape_count(&shape) < 1 << 24 ? om_tensor_new(OM_TYPE_FLOAT32, &shape, NULL) : NULL;
    if (!tensor || shape.rank < 2) {
      om_tensor_unref(tensor);
      return TRUE;
    }
    memset(tensor->data, 0, om_tensor_size(tensor));
    g_ptr_array_add(tensors, tensor);
  }
  g_autoptr(OmDecoder) decoder = om_decoder_new(recipe, NULL, error);
  g_autoptr(OmResults) results = om_results_new(1, 1);
  return decoder && om_decoder_run(decoder, &(OmOutputs){(OmTensor **)tensors->pdata, tensors->len, &mapping},
                                   results, error);
}

GHashTable *om_recipe_make_metadata(const OmModelInfo *info, const char *path,
                                    const OmRecipeSettings *settings, GError **error)
{
  g_auto(OmSettings) found = {0};
  if (!gather(&found, info, path, settings, error))
    return NULL;
  g_autoptr(OmRecipe) recipe = om_recipe_new(info, path, settings, NULL);
  if (recipe && (found.family || found.labels) && !try_decoding(recipe, error))
    return NULL;
  /* A recognised family is stored by name, so that the file does not depend on what later releases recognise.
   */
  if (recipe && recipe->settings.family->decode)
    found.family = recipe->settings.family;
  /* Compiling loses the graph that shows it. */
  if (recipe && recipe->settings.class_count && !found.text[OM_KEY_CLASS_COUNT])
    found.text[OM_KEY_CLASS_COUNT] = g_strdup_printf("%d", recipe->settings.class_count);

  GHashTable *metadata = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  g_hash_table_insert(metadata, g_strdup(METADATA_PREFIX "version"), g_strdup(METADATA_VERSION));
  for (OmKey key = 0; key < OM_N_KEYS; key++) {
    const char *text = key == OM_KEY_FAMILY && found.family ? found.family->name : found.text[key];
    if (text)
      g_hash_table_insert(metadata, g_strconcat(METADATA_PREFIX, om_key_name(key), NULL), g_strdup(text));
  }
  if (found.labels)
    g_hash_table_insert(metadata, g_strdup(METADATA_PREFIX "labels"), om_labels_to_text(found.labels));
  return metadata;
}
