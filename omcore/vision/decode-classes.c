/* Which label each class has, and which classes the caller wants. */
#include "vision/decode.h"

#include <string.h>

gboolean om_class_table_init(OmClassTable *table, const OmSettings *settings, const OmDecodeOptions *options,
                             GError **error)
{
  if (options->classes && options->classes[strspn(options->classes, " ,")]) {
    g_autofree char *valid = g_utf8_make_valid(options->classes, -1);
    table->wanted = g_strsplit(valid, ",", -1);
    for (char **name = table->wanted; *name; name++)
      g_strstrip(*name);
  }
  if (options->labels && *options->labels) {
    table->origin = g_strdup(options->labels);
    table->stated = om_labels_read(options->labels, error);
    return table->stated != NULL;
  }
  table->origin = g_strdup(settings->labels_origin);
  table->stated = settings->labels ? g_ptr_array_ref(settings->labels) : NULL;
  return TRUE;
}

void om_class_table_clear(OmClassTable *table)
{
  g_clear_pointer(&table->stated, g_ptr_array_unref);
  g_clear_pointer(&table->labels, g_ptr_array_unref);
  g_clear_pointer(&table->kept, g_byte_array_unref);
  g_clear_pointer(&table->vocabulary, g_array_unref);
  g_free(table->origin);
  g_strfreev(table->wanted);
}

static gboolean refuse_count(const OmClassTable *table, const char *bound, guint n_classes, GError **error)
{
  return om_fail(
      error, OM_ERROR_SETTINGS,
      "the model has %s%u classes, but there are %u labels in %s; set labels to a file with one line "
      "for each class",
      bound, n_classes, table->stated->len, table->origin);
}

static gboolean fit_stated_labels(OmClassTable *table, GError **error)
{
  guint count = table->stated->len, n_classes = table->n_classes;
  /* Files from training often list a background class that the decoder does not count. */
  guint first = n_classes > 0 && count == n_classes + 1 && strcasestr(table->stated->pdata[0], "background");
  if (n_classes > 0 && count - first != n_classes)
    return refuse_count(table, "", n_classes, error);
  table->labels = g_ptr_array_copy(table->stated, NULL, NULL);
  g_ptr_array_remove_range(table->labels, 0, first);
  return TRUE;
}

/* Returns: (transfer full): the names that are wanted, in folded case, each with whether it is a label. */
static GHashTable *keep_by_label(OmClassTable *table)
{
  GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  for (char **name = table->wanted; *name; name++)
    g_hash_table_insert(names, g_utf8_casefold(*name, -1), GINT_TO_POINTER(FALSE));
  for (guint i = 0; table->labels && i < table->labels->len; i++) {
    g_autofree char *label = table->labels->pdata[i] ? g_utf8_casefold(table->labels->pdata[i], -1) : NULL;
    table->kept->data[i] = label && g_hash_table_contains(names, label);
    if (table->kept->data[i])
      g_hash_table_insert(names, g_steal_pointer(&label), GINT_TO_POINTER(TRUE));
  }
  return names;
}

static gboolean keep_wanted(OmClassTable *table, GError **error)
{
  guint count = table->n_classes > 0 ? table->n_classes : OM_MAX_LABELS;
  table->kept = g_byte_array_new_take(g_malloc0(count), count);
  g_autoptr(GHashTable) is_label = keep_by_label(table);
  for (char **name = table->wanted; *name; name++) {
    g_autofree char *folded = g_utf8_casefold(*name, -1);
    guint64 number;
    if (!**name || g_hash_table_lookup(is_label, folded))
      continue;
    if (!g_ascii_string_to_unsigned(*name, 10, 0, count - 1, &number, NULL))
      return om_fail(error, OM_ERROR_SETTINGS,
                     "classes names '%s', which is neither a label nor a class number of this model%s", *name,
                     table->labels ? "" : "; it has no labels, so set labels or use numbers");
    table->kept->data[number] = TRUE;
  }
  return TRUE;
}

/* Built-in labels are used only if there are as many as the model is known to have classes. */
static gboolean resolve(OmDecoder *decoder, size_t n_classes, OmLabelSet built_in, GError **error)
{
  OmClassTable *table = &decoder->classes;
  if (n_classes == 0)
    n_classes = decoder->recipe->settings.class_count;
  if (table->resolved && table->n_classes == n_classes)
    return TRUE;
  table->resolved = FALSE;
  table->n_classes = n_classes;
  g_clear_pointer(&table->labels, g_ptr_array_unref);
  g_clear_pointer(&table->kept, g_byte_array_unref);
  g_clear_pointer(&table->vocabulary, g_array_unref);
  if (!table->stated)
    table->labels = om_labels_new_built_in(built_in, n_classes);
  else if (!fit_stated_labels(table, error))
    return FALSE;
  table->resolved = !table->wanted || keep_wanted(table, error);
  return table->resolved;
}

gboolean om_decoder_set_classes(OmDecoder *decoder, size_t n_classes, GError **error)
{
  return resolve(decoder, n_classes, decoder->recipe->settings.family->labels, error);
}

gboolean om_decoder_set_pose_classes(OmDecoder *decoder, size_t n_classes, size_t n_points, GError **error)
{
  enum { COCO_POINTS = 17 };
  return resolve(decoder, n_classes, n_points == COCO_POINTS ? OM_LABELS_PERSON : OM_LABELS_NONE, error);
}

static GArray *make_vocabulary(const OmClassTable *table)
{
  GArray *vocabulary = g_array_new(FALSE, FALSE, sizeof(OmClass));
  guint n_labels = table->labels ? table->labels->len : 0;
  guint count = table->kept ? table->kept->len : MAX(table->n_classes, n_labels);
  for (guint i = 0; i < count; i++)
    if (!table->kept || table->kept->data[i])
      g_array_append_vals(vocabulary, &(OmClass){i < n_labels ? table->labels->pdata[i] : NULL, (int)i}, 1);
  if (count == 0)
    g_array_append_vals(vocabulary, &(OmClass){NULL, OM_ANY_CLASS}, 1);
  return vocabulary;
}

void om_decoder_emit_vocabulary(OmDecoder *decoder)
{
  OmClassTable *table = &decoder->classes;
  if (!table->vocabulary)
    table->vocabulary = make_vocabulary(table);
  GPtrArray **all = &decoder->results->vocabularies;
  if (*all && g_ptr_array_find(*all, table->vocabulary, NULL))
    return;
  g_autoptr(GPtrArray) shared = *all;
  *all = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
  for (guint i = 0; shared && i < shared->len; i++)
    g_ptr_array_add(*all, g_array_ref(shared->pdata[i]));
  g_ptr_array_add(*all, g_array_ref(table->vocabulary));
}

gboolean om_decoder_get_label(const OmDecoder *decoder, int class_id, const char **label, GError **error)
{
  const OmClassTable *table = &decoder->classes;
  gboolean listed = table->labels && (guint)class_id < table->labels->len;
  *label = listed ? table->labels->pdata[class_id] : NULL;
  return listed || !table->stated || refuse_count(table, "at least ", class_id + 1u, error);
}
