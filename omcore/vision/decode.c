/* The life of a decoder. */
#include "vision/decode.h"

#include "vision/geometry.h"

static char *describe_outputs(const OmModelInfo *info, OmTensor *const *tensors, guint count)
{
  GString *text = g_string_new(count ? NULL : "none");
  for (guint i = 0; i < MIN(count, 12); i++) {
    g_autofree char *shape = om_shape_to_string(tensors ? &tensors[i]->shape : &info->outputs[i].shape);
    g_string_append_printf(text, "%s%s", i ? " " : "", shape);
  }
  return g_string_free(g_string_append(text, count > 12 ? " ..." : ""), FALSE);
}

static gboolean check_options(const OmRecipe *recipe, const OmDecodeOptions *options, GError **error)
{
  if (!recipe->settings.family->decode) {
    g_autofree char *outputs = describe_outputs(recipe->info, NULL, recipe->info->n_outputs);
    g_autofree char *families = om_family_list();
    return om_fail(error, OM_ERROR_SETTINGS,
                   "no decoder is known for the model's outputs %s; set family on ominfer to one of %s",
                   outputs, families + sizeof "raw, " - 1);
  }
  if (!(options->threshold >= 0 && options->threshold <= 1 && options->iou_threshold >= 0 &&
        options->iou_threshold <= 1))
    return om_fail(error, OM_ERROR_SETTINGS, "threshold and iou-threshold must be from 0 to 1");
  return (options->max_objects >= 1 && options->max_objects <= OM_MAX_OBJECTS && options->max_classes >= 1) ||
         om_fail(error, OM_ERROR_SETTINGS, "max-objects must be from 1 to %d, and max-classes at least 1",
                 OM_MAX_OBJECTS);
}

OmDecoder *om_decoder_new(OmRecipe *recipe, const OmDecodeOptions *options, GError **error)
{
  static const OmDecodeOptions defaults = OM_DECODE_DEFAULTS;
  options = options ? options : &defaults;
  if (!check_options(recipe, options, error))
    return NULL;
  g_autoptr(OmDecoder) decoder = g_new0(OmDecoder, 1);
  decoder->recipe = om_recipe_ref(recipe);
  decoder->kernels = OM_ISA_CHOOSE(om_decode_kernels);
  decoder->options = *options;
  decoder->options.labels = decoder->options.classes = NULL;
  for (OmScratch i = 0; i < OM_N_SCRATCH; i++)
    decoder->scratch[i] = g_byte_array_new();
  decoder->scores = g_array_new(FALSE, FALSE, sizeof(OmClass));
  decoder->keypoints = g_array_new(FALSE, FALSE, sizeof(OmKeypoint));
  decoder->spans = g_array_new(FALSE, FALSE, sizeof(guint));
  return om_class_table_init(&decoder->classes, &recipe->settings, options, error) ? g_steal_pointer(&decoder)
                                                                                   : NULL;
}

void om_decoder_free(OmDecoder *decoder)
{
  if (!decoder)
    return;
  om_recipe_unref(decoder->recipe);
  om_class_table_clear(&decoder->classes);
  for (OmScratch i = 0; i < OM_N_SCRATCH; i++)
    g_byte_array_unref(decoder->scratch[i]);
  g_free(decoder->candidates);
  g_clear_pointer(&decoder->source, g_ref_string_release);
  g_array_unref(decoder->scores);
  g_array_unref(decoder->keypoints);
  g_array_unref(decoder->spans);
  g_free(decoder);
}

gboolean om_decoder_misfit(const OmDecoder *decoder, OmTensor *const *tensors, guint n_tensors,
                           GError **error)
{
  const OmFamily *family = decoder->recipe->settings.family;
  g_autofree char *outputs = describe_outputs(NULL, tensors, n_tensors);
  return om_fail(
      error, OM_ERROR_SETTINGS,
      "family %s needs %s, but for an input of %dx%d the model gives %s; set family on ominfer to the "
      "model's own",
      family->name, family->outputs, decoder->width, decoder->height, outputs);
}

/* Inverts the mapping, and follows the frame to the size that it has now. */
static void set_geometry(OmDecoder *decoder, const OmMapping *mapping, OmRect window)
{
  float x[3] = {0, (float)window.width, 0}, y[3] = {0, 0, (float)window.height};
  for (int i = 0; i < 3; i++) {
    x[i] += (float)window.x;
    y[i] += (float)window.y;
    om_mapping_point_to_frame(mapping, &x[i], &y[i]);
    x[i] *= (float)decoder->results->width / (float)mapping->frame_width;
    y[i] *= (float)decoder->results->height / (float)mapping->frame_height;
  }
  float width = (float)window.width, height = (float)window.height;
  decoder->to_frame = (OmAffine){(x[1] - x[0]) / width, (x[2] - x[0]) / height, x[0],
                                 (y[1] - y[0]) / width, (y[2] - y[0]) / height, y[0]};
  decoder->width = window.width;
  decoder->height = window.height;
  const OmRect *content = &mapping->content;
  decoder->content = (OmBox){(float)(content->x - window.x), (float)(content->y - window.y),
                             (float)content->width, (float)content->height};
  om_box_clip(&decoder->content, window.width, window.height);
}

static gboolean check_tensors(const OmOutputs *outputs, GError **error)
{
  /* Keeps the index of an element, and the scratch memory for a tensor's worth, within 32 bits. */
  const size_t max_count = 1 << 26;
  for (guint i = 0; i < outputs->n_tensors; i++) {
    OmType type = outputs->tensors[i]->type;
    if (type == OM_TYPE_COMPLEX64 || type == OM_TYPE_COMPLEX128)
      return om_fail(error, OM_ERROR_UNSUPPORTED, "output %u is complex, which no decoder reads", i);
    if (om_tensor_count(outputs->tensors[i]) > max_count)
      return om_fail(error, OM_ERROR_LIMIT, "output %u has more than the %zu values that a decoder reads", i,
                     max_count);
  }
  return TRUE;
}

gboolean om_decoder_run(OmDecoder *decoder, const OmOutputs *outputs, OmResults *results, GError **error)
{
  const OmMapping *mapping = outputs->mapping;
  const OmFamily *family = decoder->recipe->settings.family;
  if (!check_tensors(outputs, error))
    return FALSE;
  if (outputs->parent && !om_results_find_object(results, outputs->parent))
    return TRUE;
  decoder->results = results;
  decoder->parent = outputs->parent;
  if (g_strcmp0(decoder->source, outputs->source) != 0) {
    g_clear_pointer(&decoder->source, g_ref_string_release);
    decoder->source = outputs->source ? g_ref_string_new(outputs->source) : NULL;
  }
  decoder->n_candidates = 0;
  g_array_set_size(decoder->scores, 0);
  OmRect window = decoder->recipe->window;
  set_geometry(decoder, mapping,
               window.width > 0 ? window : (OmRect){0, 0, mapping->input_width, mapping->input_height});

  gboolean ok = family->registered ? om_decoder_run_registered(decoder, outputs, error)
                : outputs->n_tensors == 0
                    ? om_decoder_misfit(decoder, outputs->tensors, 0, error)
                    : family->decode(decoder, outputs->tensors, outputs->n_tensors, mapping, NULL, error);
  results->analysed |= ok && !outputs->parent;
  return ok;
}
