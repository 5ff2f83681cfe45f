/* Settles the values that fusion dropped, by rule or from the hints file, and keeps the record. */
#include "base/half.h"
#include "import/lift/machine-code.h"

#include <math.h>
#include <string.h>

#define MAX_SIBLING_VALUES 32

void om_inference_free(OmInference *inference)
{
  g_free(inference->node);
  g_free(inference->key);
  g_free(inference->value);
  g_free(inference->rule);
  g_strfreev(inference->choices);
  g_free(inference);
}

/* Where several members have lost the same key, the second has "key.2", and so on. */
static char *numbered_key(const Op *op, const char *key)
{
  GPtrArray *inferences = op->lifter->inferences;
  int number = 1;
  for (guint i = op->first_inference; i < inferences->len; i++) {
    const char *earlier = ((OmInference *)inferences->pdata[i])->key;
    number += g_str_has_prefix(earlier, key) && strcspn(earlier, ".") == strlen(key);
  }
  return number > 1 ? g_strdup_printf("%s.%d", key, number) : g_strdup(key);
}

const char *lift_settle(Op *op, const char *key, const char *value, const char *rule, const char *choices)
{
  GKeyFile *hints = op->lifter->hints;
  OmInference *inference = g_new0(OmInference, 1);
  inference->key = numbered_key(op, key);
  g_ptr_array_add(op->lifter->inferences, inference);
  inference->node = om_lift_hint_group(lift_name(op, op->def->name));
  inference->value = lift_find_hint(hints, inference->node, inference->key);
  if (!inference->value && !value)
    inference->value = lift_find_hint(hints, NULL, key);
  inference->rule = g_strdup(inference->value ? "set in the hints file" : rule);
  if (!inference->value)
    inference->value = g_strdup(value);
  /* One hint for all operators is copied for each. */
  lift_name(op, inference->value ? inference->value : choices);
  inference->choices = g_strsplit(inference->value ? "" : choices, "|", -1);
  return inference->value ? g_strstrip(inference->value) : inference->choices[0] ? inference->choices[0] : "";
}

static void refuse_hint(Op *op, const char *key, const char *text, const char *wanted)
{
  lift_fail(op, OM_ERROR_SETTINGS, "the hint %s=%s must be %s", key, text, wanted);
}

void lift_settle_ints(Op *op, const char *key, int64_t *values, int count, gboolean known, const char *rule)
{
  g_autoptr(GString) text = g_string_new(NULL);
  for (int i = 0; i < count; i++)
    g_string_append_printf(text, "%s%" G_GINT64_FORMAT, i ? "," : "", values[i]);
  const char *settled = lift_settle(op, key, known ? text->str : NULL, rule, text->str);
  g_auto(GStrv) words = g_strsplit(settled, ",", -1);
  gboolean valid = (int)g_strv_length(words) == count;
  for (int i = 0; valid && i < count; i++)
    valid = g_ascii_string_to_signed(g_strstrip(words[i]), 10, 0, G_MAXINT32, &values[i], NULL);
  if (!valid) {
    g_autofree char *wanted = g_strdup_printf("%d whole numbers with commas between them", count);
    refuse_hint(op, key, settled, wanted);
  }
}

float lift_settle_float(Op *op, const char *key, const float *value, const char *rule, float guess)
{
  char text[G_ASCII_DTOSTR_BUF_SIZE], *end;
  g_ascii_formatd(text, sizeof text, "%.7g", value ? *value : guess);
  const char *settled = lift_settle(op, key, value ? text : NULL, rule, text);
  float number = g_ascii_strtod(settled, &end);
  if (end == settled || *end || !isfinite(number))
    refuse_hint(op, key, settled, "a number");
  return number;
}

int lift_settle_choice(Op *op, const char *key, const char *value, const char *rule, const char *choices)
{
  const char *settled = lift_settle(op, key, value, rule, choices);
  g_auto(GStrv) words = g_strsplit(choices, "|", -1);
  for (int i = 0; words[i]; i++)
    if (g_ascii_strcasecmp(words[i], settled) == 0)
      return i;
  g_autofree char *wanted = g_strjoinv(" or ", words);
  refuse_hint(op, key, settled, wanted);
  return 0;
}

static void add_distinct(GArray *values, float value)
{
  for (guint i = 0; i < values->len; i++)
    if (om_float_to_half(g_array_index(values, float, i)) == om_float_to_half(value))
      return;
  if (value != 0 && values->len < MAX_SIBLING_VALUES)
    g_array_append_val(values, value);
}

static GArray *likely_values(Op *op, const char *key, const float *usual)
{
  g_autofree char *name = g_strconcat(op->type->name, " ", key, NULL);
  GArray *values = g_hash_table_lookup(op->lifter->siblings, name);
  if (values)
    return values;
  values = g_array_new(FALSE, FALSE, sizeof(float));
  const Om__ModelDef *model = op->lifter->file->models[op->model];
  for (size_t g = 0; g < model->n_graph; g++)
    for (size_t i = 0; i < model->graph[g]->n_op; i++) {
      const Om__OpDef *def = model->graph[g]->op[i];
      if (g_str_equal(def->type, op->type->name) && !lift_is_fused(def))
        add_distinct(values, om_attr_get_float(OM_ATTR(def, key), 0));
    }
  for (; *usual != 0; usual++)
    add_distinct(values, *usual);
  g_hash_table_insert(op->lifter->siblings, g_steal_pointer(&name), values);
  return values;
}

float lift_settle_scalar(Op *op, const char *key, float otherwise, const float *usual)
{
  if (!op->fused)
    return lift_attr_float(op, key, otherwise);
  GArray *values = likely_values(op, key, usual);
  const float *found = NULL;
  int count = 0;
  for (guint i = 0; i < values->len && lift_spend_effort(op, om_machine_code_get_size(op->code)); i++)
    if (om_machine_code_has_float(op->code, g_array_index(values, float, i))) {
      found = &g_array_index(values, float, i);
      count++;
    }
  if (count == 1)
    return lift_settle_float(op, key, found, "the one likely value among the kernel's constants", 0);
  return lift_settle_float(op, key, NULL, "the kernel's constants do not show it",
                           values->len ? g_array_index(values, float, 0) : otherwise);
}
