#include "steps.h"

#include <errno.h>
#include <om/counter.h>
#include <unistd.h>

static const struct {
  const char *name, *element;
} kinds[N_STEPS] = {
    [STEP_INFER] = {"infer", "ominfer"},         [STEP_DECODE] = {"decode", "omtensordec"},
    [STEP_TRACK] = {"track", "omtrack"},         [STEP_INFER2] = {"infer2", "ominfer"},
    [STEP_DECODE2] = {"decode2", "omtensordec"}, [STEP_COUNT] = {"count", "omcount"},
    [STEP_PUBLISH] = {"publish", "ompublish"},
};

static const char *const input_files[] = {"model",    "labels", "password-file", "ca-file", "cert-file",
                                          "key-file", NULL};
/* Those that om-cameras sets itself, or that would break its pipelines. */
static const char *const reserved[] = {"name", "parent", "qos", "stream-name", "source", "append", NULL};

static gboolean is_settable(const GParamSpec *spec)
{
  return (spec->flags & G_PARAM_WRITABLE) && !g_strv_contains(reserved, spec->name);
}

static GParamSpec *find_property(Step step, const char *name, const Entry *entry, GError **error)
{
  g_autoptr(GstElement) element = gst_object_ref_sink(gst_element_factory_make(kinds[step].element, NULL));
  guint count;
  g_autofree GParamSpec **specs = g_object_class_list_properties(G_OBJECT_GET_CLASS(element), &count);
  g_autoptr(GString) known = g_string_new(NULL);
  for (guint i = 0; i < count; i++) {
    if (!is_settable(specs[i]))
      continue;
    if (g_str_equal(specs[i]->name, name))
      return specs[i];
    g_string_append_printf(known, "%s%s", known->len ? ", " : "", specs[i]->name);
  }
  entry_fail(entry, error, "no such key; %s has %s", kinds[step].name, known->str);
  return NULL;
}

static char *describe_values(GParamSpec *spec)
{
  if (G_IS_PARAM_SPEC_ENUM(spec)) {
    GString *text = g_string_new("one of");
    const GEnumClass *values = G_PARAM_SPEC_ENUM(spec)->enum_class;
    for (guint i = 0; i < values->n_values; i++)
      g_string_append_printf(text, "%s %s", i ? "," : "", values->values[i].value_nick);
    return g_string_free(text, FALSE);
  }
  if (G_IS_PARAM_SPEC_UINT(spec))
    return g_strdup_printf("a whole number from %u to %u", G_PARAM_SPEC_UINT(spec)->minimum,
                           G_PARAM_SPEC_UINT(spec)->maximum);
  if (G_IS_PARAM_SPEC_INT(spec))
    return g_strdup_printf("a whole number from %d to %d", G_PARAM_SPEC_INT(spec)->minimum,
                           G_PARAM_SPEC_INT(spec)->maximum);
  if (G_IS_PARAM_SPEC_FLOAT(spec))
    return g_strdup_printf("a number from %.0f to %.0f, with a point for decimals",
                           G_PARAM_SPEC_FLOAT(spec)->minimum, G_PARAM_SPEC_FLOAT(spec)->maximum);
  return g_strdup("true or false");
}

static gboolean read_typed(GParamSpec *spec, const Entry *entry, GValue *value, GError **error)
{
  g_autofree char *text = g_ascii_strdown(entry->value, -1);
  /* GStreamer reads -1 as the largest unsigned number, and NaN lies within any range. */
  gboolean misread = (G_IS_PARAM_SPEC_UINT(spec) && *text == '-') || strstr(text, "nan");
  if (!misread && gst_value_deserialize(value, text) && !g_param_value_validate(spec, value))
    return TRUE;
  g_autofree char *wanted = describe_values(spec);
  return entry_fail(entry, error, "must be %s", wanted);
}

static gboolean check_places(const char *property, const Entry *entry, GError **error)
{
  OmCounterOptions options = OM_COUNTER_DEFAULTS;
  *(g_str_equal(property, "lines") ? &options.lines : &options.zones) = entry->value;
  g_autoptr(GError) cause = NULL;
  g_autoptr(OmCounter) counter = om_counter_new(&options, &cause);
  return counter || entry_fail(entry, error, "%s", cause->message);
}

static gboolean read_text(const char *property, const Entry *entry, const char *folder, GValue *value,
                          GError **error)
{
  gboolean is_input = g_strv_contains(input_files, property), is_output = FALSE;
  if (g_str_equal(property, "location") && !g_str_equal(entry->value, "-")) {
    const char *scheme = g_uri_peek_scheme(entry->value);
    if (scheme && !g_str_equal(scheme, "mqtt") && !g_str_equal(scheme, "mqtts"))
      return entry_fail(entry, error, "must be a file, - or mqtt://host/topic");
    is_output = !scheme;
  }
  g_value_take_string(value, is_input || is_output ? g_canonicalize_filename(entry->value, folder)
                                                   : g_strdup(entry->value));
  if (is_input && access(g_value_get_string(value), R_OK) != 0)
    return entry_fail(entry, error, "cannot read %s: %s", g_value_get_string(value), g_strerror(errno));
  if (g_str_equal(property, "lines") || g_str_equal(property, "zones"))
    return check_places(property, entry, error);
  return TRUE;
}

static GstStructure *include(Steps *steps, Step step)
{
  if (!steps->properties[step])
    steps->properties[step] = gst_structure_new_empty(kinds[step].name);
  return steps->properties[step];
}

gboolean steps_set(Steps *steps, const Entry *entry, const char *folder, GError **error)
{
  g_auto(GStrv) parts = g_strsplit(entry->key, ".", 2);
  Step step = 0;
  while (step < N_STEPS && !g_str_equal(parts[0], kinds[step].name))
    step++;
  if (step == N_STEPS || !parts[1])
    return entry_fail(
        entry, error,
        "no such key; there are uri, username, password-file, ca-file, timeout, latency, transport, and "
        "STEP.PROPERTY for the steps infer, decode, track, infer2, decode2, count and publish");
  GParamSpec *spec = find_property(step, parts[1], entry, error);
  if (!spec || !*entry->value)
    return spec != NULL;
  g_auto(GValue) value = G_VALUE_INIT;
  g_value_init(&value, spec->value_type);
  if (G_VALUE_HOLDS_STRING(&value) ? !read_text(spec->name, entry, folder, &value, error)
                                   : !read_typed(spec, entry, &value, error))
    return FALSE;
  gst_structure_set_value(include(steps, step), spec->name, &value);
  return TRUE;
}

static gboolean has(const Steps *steps, Step step, const char *property)
{
  return steps->properties[step] && gst_structure_has_field(steps->properties[step], property);
}

static void keep_if(Steps *steps, Step step, gboolean wanted)
{
  if (wanted)
    include(steps, step);
  else
    gst_clear_structure(&steps->properties[step]);
}

static gboolean needs_decoder(const Steps *steps, Step model)
{
  return has(steps, model, "family")
             ? g_ascii_strcasecmp(gst_structure_get_string(steps->properties[model], "family"), "raw") != 0
             : steps->properties[model] != NULL;
}

gboolean steps_complete(Steps *steps, const char *camera, GError **error)
{
  if (!has(steps, STEP_INFER, "model"))
    return om_fail(error, OM_ERROR_SETTINGS,
                   "[camera %s] infer.model: is missing; set it here or in [defaults]", camera);
  keep_if(steps, STEP_DECODE, needs_decoder(steps, STEP_INFER));
  keep_if(steps, STEP_TRACK, needs_decoder(steps, STEP_INFER));
  keep_if(steps, STEP_INFER2, has(steps, STEP_INFER2, "model"));
  keep_if(steps, STEP_DECODE2, needs_decoder(steps, STEP_INFER2));
  keep_if(steps, STEP_COUNT, has(steps, STEP_COUNT, "lines") || has(steps, STEP_COUNT, "zones"));
  keep_if(steps, STEP_PUBLISH, has(steps, STEP_PUBLISH, "location"));
  gst_structure_set(steps->properties[STEP_INFER], "stream-name", G_TYPE_STRING, camera, NULL);
  return TRUE;
}

gboolean steps_equal(const Steps *a, const Steps *b)
{
  for (Step step = 0; step < N_STEPS; step++) {
    const GstStructure *ours = a->properties[step], *theirs = b->properties[step];
    if (ours && theirs ? !gst_structure_is_equal(ours, theirs) : ours != theirs)
      return FALSE;
  }
  return TRUE;
}

void steps_clear(Steps *steps)
{
  for (Step step = 0; step < N_STEPS; step++)
    gst_clear_structure(&steps->properties[step]);
}

GstElement *steps_make_element(const Steps *steps, Step step)
{
  const GstStructure *properties = steps->properties[step];
  if (!properties)
    return NULL;
  GstElement *element = gst_element_factory_make(kinds[step].element, kinds[step].name);
  if (step == STEP_INFER2)
    gst_util_set_object_arg(G_OBJECT(element), "region", "objects");
  if (step == STEP_PUBLISH)
    g_object_set(element, "append", TRUE, NULL);
  for (int i = 0; i < gst_structure_n_fields(properties); i++) {
    const char *name = gst_structure_nth_field_name(properties, i);
    g_object_set_property(G_OBJECT(element), name, gst_structure_get_value(properties, name));
  }
  return element;
}
