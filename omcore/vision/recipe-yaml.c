#include "vision/recipe-yaml.h"

#include "vision/labels.h"

#include <string.h>
#include <yaml.h>

#define MAX_DEPTH 32

typedef struct {
  GHashTable *fields;
  int depth;
  GArray *items;       /* of the top-level key whose value is being read */
  gboolean keyed;      /* that value is a mapping */
  char *key;           /* and this key of it waits for its own value */
  gboolean is_mapping; /* the document is one */
} Reader;

static void item_clear(gpointer data)
{
  OmYamlItem *item = data;
  g_free(item->key);
  g_free(item->value);
}

static void on_scalar(Reader *reader, const char *text)
{
  if (reader->depth == 1 && !reader->items) {
    reader->items = g_array_new(FALSE, FALSE, sizeof(OmYamlItem));
    g_array_set_clear_func(reader->items, item_clear);
    g_hash_table_replace(reader->fields, g_ascii_strdown(text, -1), reader->items);
  } else if (reader->depth == 2 && reader->keyed && !reader->key) {
    reader->key = g_strdup(text);
  } else if (reader->depth <= 2 && reader->items) {
    OmYamlItem item = {g_steal_pointer(&reader->key), g_strstrip(g_strdup(text))};
    g_array_append_val(reader->items, item);
    if (reader->depth == 1)
      reader->items = NULL;
  }
}

static void on_event(Reader *reader, const yaml_event_t *event)
{
  switch (event->type) {
  case YAML_SCALAR_EVENT:
    on_scalar(reader, (const char *)event->data.scalar.value);
    break;
  case YAML_ALIAS_EVENT:
    on_scalar(reader, "");
    break;
  case YAML_MAPPING_START_EVENT:
  case YAML_SEQUENCE_START_EVENT:
    if (++reader->depth <= 2)
      *(reader->depth == 1 ? &reader->is_mapping : &reader->keyed) = event->type == YAML_MAPPING_START_EVENT;
    break;
  case YAML_MAPPING_END_EVENT:
  case YAML_SEQUENCE_END_EVENT:
    if (--reader->depth <= 2)
      g_clear_pointer(&reader->key, g_free);
    if (reader->depth <= 1)
      reader->items = NULL;
    break;
  default:
    break;
  }
}

static gboolean read_events(Reader *reader, yaml_parser_t *parser, const char *origin, GError **error)
{
  for (gboolean more = TRUE; more;) {
    yaml_event_t event;
    if (!yaml_parser_parse(parser, &event))
      return om_fail(error, OM_ERROR_INVALID, "line %zu of %s is not valid YAML: %s",
                     parser->problem_mark.line + 1, origin, parser->problem);
    on_event(reader, &event);
    more = event.type != YAML_STREAM_END_EVENT && event.type != YAML_DOCUMENT_END_EVENT;
    yaml_event_delete(&event);
    if (reader->depth > MAX_DEPTH || (reader->items && reader->items->len > OM_MAX_LABELS))
      return om_fail(error, OM_ERROR_LIMIT, "%s nests deeper than %d or lists more than %d items", origin,
                     MAX_DEPTH, OM_MAX_LABELS);
  }
  return reader->is_mapping || om_fail(error, OM_ERROR_INVALID, "%s must hold lines of `key: value`", origin);
}

GHashTable *om_yaml_parse(const char *text, const char *origin, GError **error)
{
  g_autoptr(GHashTable) fields =
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
  Reader reader = {fields};
  yaml_parser_t parser;
  yaml_parser_initialize(&parser);
  yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
  gboolean ok = read_events(&reader, &parser, origin, error);
  yaml_parser_delete(&parser);
  g_free(reader.key);
  return ok ? g_steal_pointer(&fields) : NULL;
}

const char *om_yaml_get(GHashTable *fields, const char *key, guint index)
{
  GArray *items = g_hash_table_lookup(fields, key);
  return items && index < items->len ? g_array_index(items, OmYamlItem, index).value : NULL;
}

GPtrArray *om_yaml_get_labels(GHashTable *fields, const char *origin, GError **error)
{
  GArray *items = g_hash_table_lookup(fields, "names");
  if (!items || items->len == 0) {
    om_fail(error, OM_ERROR_SETTINGS, "%s lists no labels under `names`", origin);
    return NULL;
  }
  g_autoptr(GPtrArray) labels = g_ptr_array_new();
  g_ptr_array_set_size(labels, (int)items->len);
  for (guint i = 0; i < items->len; i++) {
    OmYamlItem *item = &g_array_index(items, OmYamlItem, i);
    guint64 class_id = i;
    if ((item->key && !g_ascii_string_to_unsigned(item->key, 10, 0, items->len - 1, &class_id, NULL)) ||
        labels->pdata[class_id] || !*item->value) {
      om_fail(error, OM_ERROR_SETTINGS,
              "`names` in %s must name each class from 0 to %u once, but has `%s: %s`", origin,
              items->len - 1, item->key ? item->key : "-", item->value);
      return NULL;
    }
    labels->pdata[class_id] =
        (gpointer)om_label_intern(g_strdelimit(item->value, "\r\n", ' '), origin, error);
    if (!labels->pdata[class_id])
      return NULL;
  }
  return g_steal_pointer(&labels);
}
