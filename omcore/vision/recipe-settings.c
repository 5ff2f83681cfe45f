#include "vision/recipe-settings.h"

#include "format/disk.h"

#include <math.h>
#include <string.h>

#define MAX_SIDE 16384

static const struct {
  const char *name, *form;
} keys[OM_N_KEYS] = {
    [OM_KEY_FAMILY] = {"family"},
    [OM_KEY_CHANNEL_ORDER] = {"channel-order", "rgb or bgr"},
    [OM_KEY_MEAN] = {"mean", "one number or three, as in 123.7,116.3,103.5"},
    [OM_KEY_STD] = {"std", "one number or three, none of them 0, as in 58.4,57.1,57.4"},
    [OM_KEY_FIT] = {"fit", "stretch, letterbox, top-left or crop"},
    [OM_KEY_PAD_VALUE] = {"pad-value", "a number from 0 to 255"},
    [OM_KEY_INPUT_SIZE] = {"input-size", "WIDTHxHEIGHT, each from 1 to " G_STRINGIFY(MAX_SIDE)},
    [OM_KEY_MAX_INPUT_SIZE] = {"max-input-size", "WIDTHxHEIGHT, each from 1 to " G_STRINGIFY(MAX_SIDE)},
    [OM_KEY_SIZE_MULTIPLE] = {"size-multiple", "a whole number from 1 to " G_STRINGIFY(MAX_SIDE)},
    [OM_KEY_KEYPOINT_SHAPE] = {"keypoint-shape", "POINTSx2 or POINTSx3"},
    [OM_KEY_CLASS_COUNT] = {"class-count", "a whole number from 1 to " G_STRINGIFY(OM_MAX_LABELS)},
    [OM_KEY_GROUP_ID] = {"group-id"},
};

const char *om_key_name(OmKey key)
{
  return keys[key].name;
}

void om_settings_clear(OmSettings *settings)
{
  for (OmKey key = 0; key < OM_N_KEYS; key++)
    g_free(settings->text[key]);
  g_clear_pointer(&settings->labels, g_ptr_array_unref);
  g_free(settings->labels_origin);
  g_free(settings->unknown_task);
}

guint om_parse_numbers(const char *text, const char *separators, double *numbers, guint capacity)
{
  for (guint count = 0; count < capacity;) {
    char *end;
    numbers[count] = g_ascii_strtod(text, &end);
    if (end == text || !isfinite((float)numbers[count++]))
      return 0;
    text = end + strspn(end, " \t");
    if (*text && !strchr(separators, *text++))
      return 0;
    if (!text[strspn(text, " \t")])
      return count;
  }
  return 0;
}

static gboolean parse_channels(const char *text, float channels[3])
{
  double numbers[3];
  guint count = om_parse_numbers(text, ",;", numbers, 3);
  if (count != 1 && count != 3)
    return FALSE;
  for (guint i = 0; i < 3; i++)
    channels[i] = (float)numbers[i % count];
  return TRUE;
}

static gboolean parse_sides(const char *text, int *sides, guint count)
{
  double numbers[2];
  /* Left in place, the x of "0x40" would make it one hexadecimal number. */
  g_autofree char *plain = g_strdelimit(g_strdup(text), "x", '*');
  if (om_parse_numbers(plain, "*", numbers, count) != count)
    return FALSE;
  for (guint i = 0; i < count; i++) {
    if (numbers[i] < 1 || numbers[i] > MAX_SIDE || numbers[i] != floor(numbers[i]))
      return FALSE;
    sides[i] = (int)numbers[i];
  }
  return TRUE;
}

static gboolean parse_fit(const char *text, OmFit *fit)
{
  static const char *const names[] = {[OM_FIT_STRETCH] = "stretch",
                                      [OM_FIT_LETTERBOX] = "letterbox",
                                      [OM_FIT_TOP_LEFT] = "top-left",
                                      [OM_FIT_CROP] = "crop"};
  for (*fit = 0; *fit < G_N_ELEMENTS(names); ++*fit)
    if (g_str_equal(text, names[*fit]))
      return TRUE;
  return FALSE;
}

static gboolean parse(OmSettings *settings, OmKey key, const char *text)
{
  double number = 0;
  guint64 count;
  switch (key) {
  case OM_KEY_FAMILY:
    settings->family = om_family_find(text);
    return settings->family != NULL;
  case OM_KEY_CHANNEL_ORDER:
    settings->order = g_str_equal(text, "bgr") ? OM_ORDER_BGR : OM_ORDER_RGB;
    return settings->order == OM_ORDER_BGR || g_str_equal(text, "rgb");
  case OM_KEY_MEAN:
    return parse_channels(text, settings->mean);
  case OM_KEY_STD:
    return parse_channels(text, settings->std) && isnormal(settings->std[0]) && isnormal(settings->std[1]) &&
           isnormal(settings->std[2]);
  case OM_KEY_FIT:
    return parse_fit(text, &settings->fit);
  case OM_KEY_PAD_VALUE:
    if (om_parse_numbers(text, "", &number, 1) != 1)
      return FALSE;
    settings->pad_value = (float)number;
    return number >= 0 && number <= 255;
  case OM_KEY_INPUT_SIZE:
    return parse_sides(text, settings->input_size, 2);
  case OM_KEY_MAX_INPUT_SIZE:
    return parse_sides(text, settings->max_input_size, 2);
  case OM_KEY_SIZE_MULTIPLE:
    return parse_sides(text, &settings->size_multiple, 1);
  case OM_KEY_CLASS_COUNT:
    if (!g_ascii_string_to_unsigned(text, 10, 1, OM_MAX_LABELS, &count, NULL))
      return FALSE;
    settings->class_count = (int)count;
    return TRUE;
  case OM_KEY_KEYPOINT_SHAPE:
    return parse_sides(text, settings->keypoint_shape, 2) &&
           (settings->keypoint_shape[1] == 2 || settings->keypoint_shape[1] == 3);
  default:
    return TRUE;
  }
}

static void note_description(OmSettings *settings, const OmFamily *family)
{
  const OmFamily *known = settings->described_as;
  if (family && (!known || !known->preparation->std || om_family_is_form_of(family, known)))
    settings->described_as = family;
}

gboolean om_settings_offer(OmSettings *settings, OmKey key, const char *text, const char *origin,
                           GError **error)
{
  if (!text)
    return TRUE;
  g_autofree char *plain = g_strstrip(g_ascii_strdown(text, -1));
  if (key == OM_KEY_FAMILY && origin)
    note_description(settings, om_family_find(plain));
  if (settings->text[key] || !*plain)
    return TRUE;
  if (parse(settings, key, plain)) {
    settings->text[key] = g_steal_pointer(&plain);
    return TRUE;
  }
  g_autofree char *families = om_family_list();
  return om_fail(error, OM_ERROR_SETTINGS, "%s=%s%s%s is not valid; use %s%s", keys[key].name, text,
                 origin ? " in " : "", origin ? origin : "", key == OM_KEY_FAMILY ? "one of " : "",
                 key == OM_KEY_FAMILY ? families : keys[key].form);
}

gboolean om_settings_take_labels(OmSettings *settings, GPtrArray *labels, const char *origin)
{
  settings->labels = labels;
  settings->labels_origin = g_strdup(origin);
  return labels != NULL;
}

static gboolean offer_labels_file(OmSettings *settings, const char *path, GError **error)
{
  return settings->labels || !path || !*path ||
         om_settings_take_labels(settings, om_labels_read(path, error), path);
}

gboolean om_settings_offer_labels_beside(OmSettings *settings, const char *path, const char *model_path,
                                         GError **error)
{
  return settings->labels || !path ||
         (om_file_check_beside(path, model_path, error) && offer_labels_file(settings, path, error));
}

gboolean om_settings_offer_all(OmSettings *settings, const OmRecipeSettings *offer, GError **error)
{
  const char *texts[OM_N_KEYS] = {
      [OM_KEY_FAMILY] = offer->family,
      [OM_KEY_CHANNEL_ORDER] = offer->channel_order,
      [OM_KEY_MEAN] = offer->mean,
      [OM_KEY_STD] = offer->std,
      [OM_KEY_FIT] = offer->fit,
      [OM_KEY_PAD_VALUE] = offer->pad_value,
      [OM_KEY_INPUT_SIZE] = offer->input_size,
  };
  for (OmKey key = 0; key < OM_N_KEYS; key++)
    if (!om_settings_offer(settings, key, texts[key], NULL, error))
      return FALSE;
  return offer_labels_file(settings, offer->labels, error);
}
