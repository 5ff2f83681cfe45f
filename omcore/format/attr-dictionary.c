/* Compressed attributes, whose keys and strings are numbers into lists that the model keeps. */
#include "format/attr.h"

#define WHAT "the model's graph"

typedef struct {
  OmArena *arena;
  const ProtobufCBinaryData *names, *values;
  const protobuf_c_boolean *holds_strings;
  size_t n_names, n_values;
  const char *op; /* being expanded, for messages */
  GError **error;
} Dictionary;

/* The text is not copied here, but its readers do copy it, so each use counts as memory. */
static gboolean look_up(const Dictionary *dictionary, const ProtobufCBinaryData *texts, size_t count,
                        guint64 index, ProtobufCBinaryData *text)
{
  if (index >= count)
    return om_fail(dictionary->error, OM_ERROR_INVALID,
                   "operator %s has a compressed attribute that is not in the model's dictionary; copy or "
                   "download the file again",
                   dictionary->op);
  *text = texts[index];
  return om_arena_charge(dictionary->arena, text->len, WHAT, dictionary->error);
}

static gboolean expand_value(const Dictionary *dictionary, Om__AttrDef *value)
{
  if (value && value->value_case == OM__ATTR_DEF__VALUE_I) {
    value->value_case = OM__ATTR_DEF__VALUE_S;
    return look_up(dictionary, dictionary->values, dictionary->n_values, value->i, &value->s);
  }
  if (!om_attr_get_list(value) || value->list->n_s)
    return TRUE;
  Om__ListValue *list = value->list;
  if (!om_arena_charge(dictionary->arena, list->n_i * sizeof *list->s, WHAT, dictionary->error))
    return FALSE;
  list->s = om_arena_alloc(dictionary->arena, list->n_i * sizeof *list->s);
  for (; list->n_s < list->n_i; list->n_s++)
    if (!look_up(dictionary, dictionary->values, dictionary->n_values, list->i[list->n_s],
                 &list->s[list->n_s]))
      return FALSE;
  list->n_i = 0;
  list->kind = OM__LIST_VALUE__KIND__STRING;
  return TRUE;
}

/* A coded key is a zero byte, then digits in base 127 from the least significant on, each stored plus one. */
static gboolean expand_attrs(const Dictionary *dictionary, Om__Attr **attrs, size_t count)
{
  for (size_t i = 0; i < count; i++) {
    ProtobufCBinaryData key = attrs[i]->key;
    if (!key.len || key.data[0])
      continue;
    size_t index = key.len > 1 ? 0 : G_MAXSIZE;
    for (size_t k = key.len - 1; k > 0 && index < dictionary->n_names; k--)
      index = index * 127 + (guint8)(key.data[k] - 1);
    if (!look_up(dictionary, dictionary->names, dictionary->n_names, index, &attrs[i]->key) ||
        (dictionary->holds_strings[index] && !expand_value(dictionary, attrs[i]->value)))
      return FALSE;
  }
  return TRUE;
}

static gboolean expand_op(Dictionary *dictionary, Om__OpDef *op)
{
  dictionary->op = op->name;
  gboolean sound = expand_attrs(dictionary, op->attr, op->n_attr);
  for (size_t i = 0; sound && i < op->n_input_desc; i++)
    sound = expand_attrs(dictionary, op->input_desc[i]->attr, op->input_desc[i]->n_attr);
  for (size_t i = 0; sound && i < op->n_output_desc; i++)
    sound = expand_attrs(dictionary, op->output_desc[i]->attr, op->output_desc[i]->n_attr);
  return sound;
}

gboolean om_attr_expand(OmArena *arena, Om__ModelDef *const *models, size_t count, GError **error)
{
  Dictionary dictionary = {arena, .error = error};
  dictionary.names = om_attr_get_strings(OM_ATTR(models[0], "attr_name_enum"), &dictionary.n_names);
  dictionary.values = om_attr_get_strings(OM_ATTR(models[0], "attr_value_enum"), &dictionary.n_values);
  const Om__ListValue *flags = om_attr_get_list(OM_ATTR(models[0], "attrs_use_string_value"));
  dictionary.n_names = MIN(dictionary.n_names, flags ? flags->n_b : 0);
  dictionary.holds_strings = flags ? flags->b : NULL;

  for (size_t m = 0; m < count; m++)
    for (size_t g = 0; g < models[m]->n_graph; g++)
      for (size_t i = 0; i < models[m]->graph[g]->n_op; i++)
        if (!expand_op(&dictionary, models[m]->graph[g]->op[i]))
          return FALSE;
  return TRUE;
}
