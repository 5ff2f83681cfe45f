/* Values for a JSON document that stays valid whatever a file holds. @name is NULL inside an array. */
#pragma once

#include <json-glib/json-glib.h>

/* NULL becomes null. */
void tool_json_text(JsonBuilder *json, const char *name, const char *text);
/* So does what is not finite. */
void tool_json_real(JsonBuilder *json, const char *name, double value);
void tool_json_int(JsonBuilder *json, const char *name, gint64 value);
void tool_json_bool(JsonBuilder *json, const char *name, gboolean value);
void tool_json_begin_array(JsonBuilder *json, const char *name);

/* Prints the finished document on standard output. */
void tool_json_print(JsonBuilder *json);
