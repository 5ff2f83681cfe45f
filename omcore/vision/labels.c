#include "vision/labels.h"

#include "vision/recipe-yaml.h"

#include <om/text.h>
#include <stdatomic.h>
#include <string.h>

#define MAX_INTERNED_BYTES (64 << 20)
#define BYTES_TO_INTERN 32 /* about what GLib adds to each text */

/* COCO's own numbering, with its unused numbers. Most models leave those out, and count 80. */
static const char coco[] =
    ",person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,stop sign,"
    "parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,backpack,umbrella,,,"
    "handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,"
    "surfboard,tennis racket,bottle,,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,"
    "broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,,dining table,,,toilet,,tv,laptop,"
    "mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,,book,clock,vase,scissors,"
    "teddy bear,hair drier,toothbrush";
static const char dota[] = "plane,ship,storage tank,baseball diamond,tennis court,basketball court,"
                           "ground track field,harbor,bridge,large vehicle,small vehicle,helicopter,"
                           "roundabout,soccer ball field,swimming pool";
static const char voc[] =
    "background,aeroplane,bicycle,bird,boat,bottle,bus,car,cat,chair,cow,diningtable,dog,"
    "horse,motorbike,person,pottedplant,sheep,sofa,train,tvmonitor";

const char *om_label_intern(const char *text, const char *origin, GError **error)
{
  static atomic_size_t interned;
  if (!g_quark_try_string(text)) {
    size_t size = strlen(text) + BYTES_TO_INTERN;
    if (atomic_fetch_add(&interned, size) + size > MAX_INTERNED_BYTES) {
      atomic_fetch_sub(&interned, size);
      om_fail(error, OM_ERROR_LIMIT,
              "%s would take this process past the %d MiB of different labels that it keeps; restart it",
              origin, MAX_INTERNED_BYTES >> 20);
      return NULL;
    }
  }
  return g_intern_string(text);
}

static void add_built_in(GPtrArray *labels, const char *text)
{
  g_ptr_array_add(labels, *text ? (gpointer)g_intern_string(text) : NULL);
}

GPtrArray *om_labels_new_built_in(OmLabelSet set, guint n_classes)
{
  static const char *const lists[] = {
      [OM_LABELS_NONE] = "",     [OM_LABELS_COCO] = coco,   [OM_LABELS_DOTA] = dota,
      [OM_LABELS_FACE] = "face", [OM_LABELS_IMAGENET] = "", [OM_LABELS_PERSON] = "person",
      [OM_LABELS_VOC] = voc};
  g_autoptr(GPtrArray) labels = g_ptr_array_new();
  g_auto(GStrv) names = g_strsplit(lists[set], ",", -1);
  for (guint i = 0; names[i]; i++)
    if (*names[i] || n_classes == 91)
      add_built_in(labels, names[i]);
  if (set == OM_LABELS_IMAGENET && n_classes == 1001)
    add_built_in(labels, "background");
  for (guint i = 0; set == OM_LABELS_IMAGENET && n_classes >= 1000 && i < 1000; i++)
    add_built_in(labels, om_imagenet_names[i]);
  return labels->len > 0 && labels->len == n_classes ? g_steal_pointer(&labels) : NULL;
}

/* Takes in the no-break and ideographic spaces that come with pasted text. */
static char *strip(char *text)
{
  while (g_unichar_isspace(g_utf8_get_char(text)))
    text = g_utf8_next_char(text);
  char *end = text + strlen(text);
  while (end > text && g_unichar_isspace(g_utf8_get_char(g_utf8_prev_char(end))))
    end = g_utf8_prev_char(end);
  *end = '\0';
  return text;
}

/* What follows the number in "7 truck", "7: truck" or "7,truck", or NULL if @line does not start with
 * @number. */
static char *after_number(char *line, guint number)
{
  char *end;
  if (!g_ascii_isdigit(*line) || g_ascii_strtoull(line, &end, 10) != number)
    return NULL;
  size_t gap = strspn(end, " \t:,");
  return gap > 0 && end[gap] ? end + gap : NULL;
}

static gboolean is_numbered(GPtrArray *lines)
{
  for (guint i = 0; i < lines->len; i++)
    if (!after_number(lines->pdata[i], i))
      return FALSE;
  return TRUE;
}

GPtrArray *om_labels_parse(const char *text, const char *origin, GError **error)
{
  g_autofree char *copy = g_utf8_make_valid(text, -1);
  char *content = strip(copy), *state;
  /* DeepStream keeps a classifier's labels on one line. */
  const char *separator = strchr(content, '\n') || after_number(content, 0) ? "\n" : ";";
  g_autoptr(GPtrArray) lines = g_ptr_array_new();
  for (char *line = strtok_r(content, separator, &state); line && lines->len <= OM_MAX_LABELS;
       line = strtok_r(NULL, separator, &state))
    if (*(line = strip(line)))
      g_ptr_array_add(lines, line);
  if (lines->len == 0 || lines->len > OM_MAX_LABELS) {
    om_fail(error, lines->len ? OM_ERROR_LIMIT : OM_ERROR_SETTINGS, "%s must hold 1 to %d labels, one a line",
            origin, OM_MAX_LABELS);
    return NULL;
  }

  gboolean numbered = is_numbered(lines);
  g_autoptr(GPtrArray) labels = g_ptr_array_sized_new(lines->len);
  for (guint i = 0; i < lines->len; i++) {
    const char *label =
        om_label_intern(numbered ? after_number(lines->pdata[i], i) : lines->pdata[i], origin, error);
    if (!label)
      return NULL;
    g_ptr_array_add(labels, (gpointer)label);
  }
  return g_steal_pointer(&labels);
}

GPtrArray *om_labels_read(const char *path, GError **error)
{
  g_autofree char *text = om_text_read(path, error);
  if (!text)
    return NULL;
  g_autofree char *lower = g_ascii_strdown(path, -1);
  if (!g_str_has_suffix(lower, ".yaml") && !g_str_has_suffix(lower, ".yml"))
    return om_labels_parse(text, path, error);
  g_autoptr(GHashTable) fields = om_yaml_parse(text, path, error);
  return fields ? om_yaml_get_labels(fields, path, error) : NULL;
}

char *om_labels_to_text(const GPtrArray *labels)
{
  /* Numbered, so that labels which begin with a number come back whole. */
  GString *text = g_string_new(NULL);
  for (guint i = 0; i < labels->len; i++)
    g_string_append_printf(text, "%u: %s\n", i, (const char *)labels->pdata[i]);
  return g_string_free(text, FALSE);
}
