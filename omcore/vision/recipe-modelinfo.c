/* GStreamer's .modelinfo files, with our own settings as further keys of the [modelinfo] section. */
#include "vision/recipe-settings.h"

#include <om/text.h>
#include <string.h>

/* Returns: (transfer full) (nullable): the value of @key, in whichever letter case it was typed. */
static char *get_value(GKeyFile *file, const char *section, const char *key)
{
  g_auto(GStrv) names = g_key_file_get_keys(file, section, NULL, NULL);
  for (guint i = 0; names && names[i]; i++)
    if (g_ascii_strcasecmp(names[i], key) == 0)
      return g_strstrip(g_key_file_get_value(file, section, names[i], NULL));
  return NULL;
}

static const char *find_input_section(GKeyFile *file, GStrv sections, const char *input_name)
{
  const char *found = NULL;
  for (guint i = 0; sections[i]; i++) {
    g_autofree char *direction = get_value(file, sections[i], "dir");
    if (g_strcmp0(sections[i], input_name) == 0)
      return sections[i];
    if (!found && direction && g_ascii_strcasecmp(direction, "input") == 0)
      found = sections[i];
  }
  return found;
}

static void append_number(GString *text, double number)
{
  char digits[G_ASCII_DTOSTR_BUF_SIZE];
  g_string_append_printf(text, "%s%s", text->len ? "," : "",
                         g_ascii_formatd(digits, sizeof digits, "%.9g", number));
}

/* A pixel p becomes min + p * (max - min) / 255. */
static gboolean offer_ranges(OmSettings *settings, const char *ranges, const char *path, GError **error)
{
  double ends[6];
  guint count = om_parse_numbers(ranges, ",;", ends, 6);
  gboolean valid = count == 2 || count == 6;
  g_autoptr(GString) mean = g_string_new(NULL);
  g_autoptr(GString) std = g_string_new(NULL);
  for (guint i = 0; valid && i < count; i += 2) {
    valid = ends[i + 1] != ends[i];
    double step = valid ? 255 / (ends[i + 1] - ends[i]) : 0;
    append_number(mean, 0 - ends[i] * step);
    append_number(std, step);
  }
  if (!valid)
    return om_fail(error, OM_ERROR_SETTINGS,
                   "ranges=%s in %s is not valid; use min,max once, or for each channel with ; between",
                   ranges, path);
  return om_settings_offer(settings, OM_KEY_MEAN, mean->str, path, error) &&
         om_settings_offer(settings, OM_KEY_STD, std->str, path, error);
}

static gboolean offer_input(OmSettings *settings, GKeyFile *file, const char *section, const char *path,
                            GError **error)
{
  g_autofree char *ranges = get_value(file, section, "ranges");
  if (ranges && !offer_ranges(settings, ranges, path, error))
    return FALSE;
  g_autofree char *text = get_value(file, section, "dims");
  double dims[4];
  if (!text || om_parse_numbers(text, ",", dims, 4) != 4)
    return TRUE;
  const double *sides = dims[1] == 1 || dims[1] == 3 ? dims + 2 : dims + 1;
  g_autofree char *size = g_strdup_printf("%.0fx%.0f", sides[1], sides[0]);
  return sides[0] < 1 || sides[1] < 1 || om_settings_offer(settings, OM_KEY_INPUT_SIZE, size, path, error);
}

static gboolean offer_own_keys(OmSettings *settings, GKeyFile *file, const char *section, const char *path,
                               const char *model_path, GError **error)
{
  for (OmKey key = 0; key < OM_N_KEYS; key++) {
    g_autofree char *text = get_value(file, section, om_key_name(key));
    if (!om_settings_offer(settings, key, text, path, error))
      return FALSE;
  }
  g_autofree char *name = get_value(file, section, "labels");
  g_autofree char *folder = g_path_get_dirname(path);
  if (!name || !*name || settings->labels)
    return TRUE;
  /* A downloaded model must not be able to publish this machine's files as labels. */
  if (strchr(name, G_DIR_SEPARATOR))
    return om_fail(
        error, OM_ERROR_SETTINGS,
        "labels=%s in %s must be the name of a file in the same folder; for another, set the labels "
        "property",
        name, path);
  g_autofree char *labels = g_build_filename(folder, name, NULL);
  return om_settings_offer_labels_beside(settings, labels, model_path, error);
}

gboolean om_settings_offer_modelinfo(OmSettings *settings, const char *path, const char *model_path,
                                     const char *input_name, GError **error)
{
  g_autoptr(GKeyFile) file = om_text_read_key_file(path, error);
  if (!file)
    return FALSE;
  g_auto(GStrv) sections = g_key_file_get_groups(file, NULL);
  const char *head = NULL;
  for (guint i = 0; sections[i]; i++)
    if (g_ascii_strcasecmp(sections[i], "modelinfo") == 0)
      head = sections[i];
  g_autofree char *version = head ? get_value(file, head, "version") : NULL;
  if (!version)
    return om_fail(error, OM_ERROR_INVALID, "%s needs a [modelinfo] section with version=1.0", path);
  if (g_ascii_strtoull(version, NULL, 10) != 1)
    return om_fail(error, OM_ERROR_UNSUPPORTED, "%s has version=%s, and only version 1 can be read", path,
                   version);

  const char *input = find_input_section(file, sections, input_name);
  return offer_own_keys(settings, file, head, path, model_path, error) &&
         om_settings_offer(settings, OM_KEY_FAMILY, om_family_name_for_group(settings->text[OM_KEY_GROUP_ID]),
                           path, error) &&
         (!input || offer_input(settings, file, input, path, error));
}
