/* The hints file, which gives the values of fused operators that no rule settles. */
#include "format/disk.h"
#include "import/lift/lifter.h"

#include <om/text.h>
#include <string.h>

#define ALL_OPERATORS "*"
#define HEADER "hints"
#define VERSION 1
#define GEAR_MARK "_ascend_mbatch_batch_"

static const char *const keys[] = {
    "wiring", "outputs",      "strides",      "dilations",     "pads",           "negative_slope",
    "alpha",  "beta",         "mode",         "value",         "base",           "scale",
    "shift",  "power",        "window",       "pooling",       "window_strides", "window_pads",
    "axes",   "transpose_x1", "transpose_x2", "padding_value", "cast",           NULL,
};

char *om_hints_path(const char *model_path)
{
  return g_strconcat(model_path, ".hints", NULL);
}

char *om_lift_hint_group(const char *op_name)
{
  /* One group serves an operator's copies in all gears. */
  g_auto(GStrv) parts = g_strsplit(op_name, GEAR_MARK, -1);
  g_autoptr(GString) name = g_string_new(parts[0]);
  for (guint i = 1; parts[0] && parts[i]; i++)
    g_string_append(name, parts[i] + strspn(parts[i], "0123456789"));
  return g_uri_escape_string(name->len ? name->str : "-", "/:#@!$&'()+,;=", TRUE);
}

static gboolean check_keys(GKeyFile *hints, const char *group, GError **error)
{
  g_auto(GStrv) names = g_key_file_get_keys(hints, group, NULL, NULL);
  for (char **name = names; *name; name++) {
    g_autofree char *stem = g_strndup(*name, strcspn(*name, "."));
    if (!g_strv_contains(keys, stem))
      return om_fail(error, OM_ERROR_SETTINGS,
                     "\"%s\" in [%s] is not a hint: see what `omtool inspect` lists", *name, group);
  }
  return TRUE;
}

static gboolean check_hints(const OmFile *file, GKeyFile *hints, GError **error)
{
  g_auto(GStrv) groups = g_key_file_get_groups(hints, NULL);
  if (!*groups)
    return TRUE;
  if (g_key_file_get_integer(hints, HEADER, "version", NULL) > VERSION)
    return om_fail(error, OM_ERROR_UNSUPPORTED, "the hints are of a later version than %d: upgrade", VERSION);
  g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_hash_table_add(known, g_strdup(ALL_OPERATORS));
  for (guint m = 0; m < file->summary.n_models; m++)
    for (size_t g = 0; g < file->models[m]->n_graph; g++)
      for (size_t i = 0; i < file->models[m]->graph[g]->n_op; i++)
        g_hash_table_add(known, om_lift_hint_group(file->models[m]->graph[g]->op[i]->name));
  for (char **group = groups; *group; group++) {
    if (g_str_equal(*group, HEADER))
      continue;
    if (!g_hash_table_contains(known, *group))
      return om_fail(error, OM_ERROR_SETTINGS,
                     "the model has no operator [%s]: remove the hints that were made for another model",
                     *group);
    if (!check_keys(hints, *group, error))
      return FALSE;
  }
  return TRUE;
}

GKeyFile *om_lift_read_hints(const OmFile *file, GError **error)
{
  g_autofree char *path = file->path ? om_hints_path(file->path) : NULL;
  if (path && !om_file_check_beside(path, file->path, error))
    return NULL;
  g_autoptr(GKeyFile) hints =
      path && g_file_test(path, G_FILE_TEST_EXISTS) ? om_text_read_key_file(path, error) : g_key_file_new();
  if (!hints)
    return NULL;
  if (!check_hints(file, hints, error)) {
    g_prefix_error(error, "%s: ", path);
    return NULL;
  }
  return g_steal_pointer(&hints);
}

gboolean om_lift_add_hints(const char *model_path, GPtrArray *inferences, GError **error)
{
  g_autofree char *path = om_hints_path(model_path);
  if (!om_file_check_beside(path, model_path, error))
    return FALSE;
  g_autofree char *before = g_file_test(path, G_FILE_TEST_EXISTS)
                                ? om_text_read(path, error)
                                : g_strdup_printf("[" HEADER "]\nversion=%d\n", VERSION);
  if (!before)
    return FALSE;
  g_autoptr(GString) text = g_string_new(before);
  const char *group = "";
  for (guint i = 0; i < inferences->len; i++) {
    const OmInference *inference = inferences->pdata[i];
    if (!g_str_equal(inference->node, group))
      g_string_append_printf(text, "\n[%s]\n", inference->node);
    group = inference->node;
    g_string_append_printf(text, "%s=%s\n", inference->key, inference->value);
  }
  return om_file_write_bytes(path, text->str, text->len, error);
}

char *lift_find_hint(GKeyFile *hints, const char *group, const char *key)
{
  return g_key_file_get_value(hints, group ? group : ALL_OPERATORS, key, NULL);
}
