#include "classes.h"

typedef struct {
  char *text;
  char *folded;
  int number;              /* or -1 */
  GArray *vocabulary;      /* (nullable) the one in which it was last found */
  gboolean of_first_stage; /* that one is the first stage's, which every analysed frame carries */
} Entry;

struct GstOmClasses {
  const char *property;
  GArray *entries;
  GHashTable *folded; /* from each interned label that has come by */
  GstOmClassesState state;
};

static void clear_entry(gpointer data)
{
  Entry *entry = data;
  g_free(entry->text);
  g_free(entry->folded);
  g_clear_pointer(&entry->vocabulary, g_array_unref);
}

static char *fold(const char *text)
{
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  return g_utf8_casefold(g_strstrip(valid), -1);
}

GstOmClasses *gst_om_classes_new(const char *property, const char *text)
{
  if (!text || !text[strspn(text, ", \t")])
    return NULL;
  GstOmClasses *self = g_new(GstOmClasses, 1);
  *self = (GstOmClasses){property, g_array_new(FALSE, FALSE, sizeof(Entry)),
                         g_hash_table_new_full(NULL, NULL, NULL, g_free)};
  g_array_set_clear_func(self->entries, clear_entry);
  g_auto(GStrv) names = g_strsplit(text, ",", -1);
  for (char **name = names; *name; name++) {
    if (!*g_strstrip(*name))
      continue;
    gint64 number;
    gboolean numeric = g_ascii_string_to_signed(*name, 10, 0, G_MAXINT, &number, NULL);
    Entry entry = {g_utf8_make_valid(*name, -1), fold(*name), numeric ? (int)number : -1};
    g_array_append_val(self->entries, entry);
  }
  return self;
}

void gst_om_classes_free(GstOmClasses *self)
{
  g_array_unref(self->entries);
  g_hash_table_unref(self->folded);
  g_free(self);
}

static gboolean names(GstOmClasses *self, const Entry *entry, const char *label, int class_id)
{
  if (entry->number >= 0 && entry->number == class_id)
    return TRUE;
  if (!label)
    return FALSE;
  char *folded = g_hash_table_lookup(self->folded, label);
  if (!folded)
    g_hash_table_insert(self->folded, (gpointer)label, folded = fold(label));
  return g_str_equal(folded, entry->folded);
}

gboolean gst_om_classes_contain(GstOmClasses *self, const char *label, int class_id)
{
  for (guint i = 0; i < self->entries->len; i++)
    if (names(self, &g_array_index(self->entries, Entry, i), label, class_id))
      return TRUE;
  return FALSE;
}

/* Returns: (transfer none) (nullable) */
static GArray *find_vocabulary(GstOmClasses *self, const Entry *entry, GPtrArray *vocabularies)
{
  if (vocabularies && g_ptr_array_find(vocabularies, entry->vocabulary, NULL))
    return entry->vocabulary;
  for (guint i = 0; vocabularies && i < vocabularies->len; i++) {
    GArray *vocabulary = vocabularies->pdata[i];
    for (guint k = 0; k < vocabulary->len; k++) {
      const OmClass *known = &g_array_index(vocabulary, OmClass, k);
      if (names(self, entry, known->label, known->class_id == OM_ANY_CLASS ? entry->number : known->class_id))
        return vocabulary;
    }
  }
  return NULL;
}

static gboolean whole_frame_was_seen(GstBuffer *buffer)
{
  gpointer state = NULL;
  for (const GstOmTensorMeta *meta; (meta = gst_om_buffer_next_tensor_meta(buffer, NULL, &state));)
    if (!meta->parent)
      return TRUE;
  return FALSE;
}

static gboolean every_stage_ran(GstBuffer *buffer)
{
  gpointer state = NULL;
  for (GstMeta *meta; (meta = gst_buffer_iterate_meta_filtered(buffer, &state, GST_OM_FRAME_META_API_TYPE));)
    if (!((GstOmFrameMeta *)meta)->has_tensors)
      return FALSE;
  return TRUE;
}

gboolean gst_om_every_stage_analysed(GstBuffer *buffer)
{
  gpointer state = NULL;
  for (GstMeta *meta; (meta = gst_buffer_iterate_meta_filtered(buffer, &state, GST_OM_FRAME_META_API_TYPE));)
    if (!((GstOmFrameMeta *)meta)->analysed || ((GstOmFrameMeta *)meta)->overloaded)
      return FALSE;
  return TRUE;
}

static gboolean has_foreign_objects(const OmResults *results)
{
  for (guint i = 0; i < results->objects->len; i++)
    if (om_results_get_object(results, i)->foreign)
      return TRUE;
  return FALSE;
}

gboolean gst_om_classes_check(GstOmClasses *self, GstBuffer *buffer, GError **error)
{
  const OmResults *results = gst_om_buffer_get_results(buffer);
  if (!results || !results->analysed || !whole_frame_was_seen(buffer) || has_foreign_objects(results))
    return TRUE;
  gboolean in_doubt = FALSE, none_skipped = gst_om_every_stage_analysed(buffer);
  for (guint i = 0; i < self->entries->len; i++) {
    Entry *entry = &g_array_index(self->entries, Entry, i);
    GArray *found = find_vocabulary(self, entry, results->vocabularies);
    if (found && none_skipped)
      entry->of_first_stage = found == results->vocabularies->pdata[0];
    if (!found && (every_stage_ran(buffer) || (entry->of_first_stage && none_skipped))) {
      g_clear_pointer(&entry->vocabulary, g_array_unref);
      self->state = GST_OM_CLASSES_MISSING;
      return om_fail(error, OM_ERROR_SETTINGS,
                     "%s names \"%s\", but nothing upstream finds objects of that class; use labels or class "
                     "numbers of the model that omtensordec keeps",
                     self->property, entry->text);
    }
    if (found && found != entry->vocabulary) {
      g_clear_pointer(&entry->vocabulary, g_array_unref);
      entry->vocabulary = g_array_ref(found);
    }
    in_doubt |= !entry->vocabulary;
  }
  if (!in_doubt || self->state != GST_OM_CLASSES_MISSING)
    self->state = in_doubt ? GST_OM_CLASSES_IN_DOUBT : GST_OM_CLASSES_FOUND;
  return TRUE;
}

GstOmClassesState gst_om_classes_get_state(const GstOmClasses *self)
{
  return self->state;
}

gboolean gst_om_classes_judge(const char *property, const char *text, const GstOmTrial *trial, GError **error)
{
  g_autoptr(GstOmClasses) self = gst_om_classes_new(property, text);
  for (guint i = 0; self && i < self->entries->len; i++) {
    const Entry *entry = &g_array_index(self->entries, Entry, i);
    if (find_vocabulary(self, entry, trial->old_vocabularies) &&
        !find_vocabulary(self, entry, trial->new_vocabularies))
      return om_fail(error, OM_ERROR_SETTINGS, "%s names \"%s\", which only the old model finds", property,
                     entry->text);
  }
  return TRUE;
}
