#include "json.h"

#include <math.h>

static JsonBuilder *named(JsonBuilder *json, const char *name)
{
  return name ? json_builder_set_member_name(json, name) : json;
}

void tool_json_text(JsonBuilder *json, const char *name, const char *text)
{
  g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
  if (valid)
    json_builder_add_string_value(named(json, name), valid);
  else
    json_builder_add_null_value(named(json, name));
}

void tool_json_real(JsonBuilder *json, const char *name, double value)
{
  if (isfinite(value))
    json_builder_add_double_value(named(json, name), value);
  else
    json_builder_add_null_value(named(json, name));
}

void tool_json_int(JsonBuilder *json, const char *name, gint64 value)
{
  json_builder_add_int_value(named(json, name), value);
}

void tool_json_bool(JsonBuilder *json, const char *name, gboolean value)
{
  json_builder_add_boolean_value(named(json, name), value);
}

void tool_json_begin_array(JsonBuilder *json, const char *name)
{
  json_builder_begin_array(named(json, name));
}

void tool_json_print(JsonBuilder *json)
{
  g_autoptr(JsonNode) root = json_builder_get_root(json);
  g_autofree char *text = json_to_string(root, TRUE);
  g_print("%s\n", text);
}
