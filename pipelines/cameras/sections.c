#include "sections.h"

#include <om/text.h>

#define KEY_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-"

gboolean entry_fail(const Entry *entry, GError **error, const char *format, ...)
{
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  return om_fail(error, OM_ERROR_SETTINGS, "[%s] %s: %s", entry->section, entry->key, text);
}

static void free_entry(gpointer data)
{
  Entry *entry = data;
  g_free(entry->key);
  g_free(entry->value);
  g_free(entry);
}

static void free_section(gpointer data)
{
  Section *section = data;
  g_free(section->title);
  g_free(section->kind);
  g_free(section->name);
  g_ptr_array_unref(section->entries);
  g_free(section);
}

static gboolean add_section(GPtrArray *sections, const char *title, GHashTable *seen, GError **error)
{
  if (strstr(title, "://"))
    return om_fail(error, OM_ERROR_SETTINGS, "a camera's name is public; put its address in the key uri");
  Section *section = g_new(Section, 1);
  section->title = g_strstrip(g_strdup(title));
  size_t length = strcspn(section->title, " \t");
  section->kind = g_ascii_strdown(section->title, length);
  section->name = g_strstrip(g_strdup(section->title + length));
  section->entries = g_ptr_array_new_with_free_func(free_entry);
  g_ptr_array_add(sections, section);
  return g_hash_table_add(seen, g_strconcat(section->kind, " ", section->name, NULL)) ||
         om_fail(error, OM_ERROR_SETTINGS, "[%s] comes twice; rename or remove one", section->title);
}

static gboolean add_entry(GPtrArray *sections, const char *key, char *value, GHashTable *seen, GError **error)
{
  Entry *entry = g_new(Entry, 1);
  *entry = (Entry){.key = g_ascii_strdown(key, -1), .value = g_strstrip(value)};
  if (sections->len == 0) {
    free_entry(entry);
    return om_fail(error, OM_ERROR_SETTINGS, "%s is in no section; put [defaults] or [camera NAME] above it",
                   key);
  }
  Section *section = sections->pdata[sections->len - 1];
  entry->section = section->title;
  g_ptr_array_add(section->entries, entry);
  return g_hash_table_add(seen, g_strdup_printf("%u=%s", sections->len, entry->key)) ||
         entry_fail(entry, error, "comes twice; remove one");
}

/* Given the whole file, GKeyFile would merge repeated sections, and quote a bad line, not number it. */
static gboolean add_line(GPtrArray *sections, const char *line, GHashTable *seen, GError **error)
{
  g_autoptr(GKeyFile) file = g_key_file_new();
  g_autofree char *text = g_strconcat(*line == '[' ? "" : "[line]\n", line, NULL);
  if (g_key_file_load_from_data(file, text, strlen(text), G_KEY_FILE_KEEP_TRANSLATIONS, NULL)) {
    g_autofree char *group = g_key_file_get_start_group(file);
    g_auto(GStrv) keys = g_key_file_get_keys(file, group, NULL, NULL);
    if (*line == '[')
      return add_section(sections, group, seen, error);
    if (!keys[0])
      return TRUE;
    if (!keys[0][strspn(keys[0], KEY_CHARACTERS)])
      return add_entry(sections, keys[0], g_key_file_get_value(file, group, keys[0], NULL), seen, error);
  }
  return om_fail(error, OM_ERROR_SETTINGS, "this is not a [section], a key=value or a # comment");
}

GPtrArray *sections_read(const char *path, GError **error)
{
  g_autofree char *text = om_text_read(path, error);
  if (!text)
    return NULL;
  g_autoptr(GPtrArray) sections = g_ptr_array_new_with_free_func(free_section);
  g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  char *rest = text;
  for (guint number = 1; rest; number++) {
    char *line = strsep(&rest, "\n");
    if (*g_strstrip(line) && !add_line(sections, line, seen, error)) {
      g_prefix_error(error, "%s: line %u: ", path, number);
      return NULL;
    }
  }
  return g_steal_pointer(&sections);
}
