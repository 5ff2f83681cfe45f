#include "format/mobile-graph.h"

#include "format/bytes.h"
#include "format/write.h"

enum { LAST_MOBILE_DTYPE = 12, ALIGNMENT = 512 };

typedef struct {
  OmArena *arena;
  const char *op; /* being translated, for messages */
  GError **error;
} Translator;

static gboolean refuse(const Translator *translator, const char *what)
{
  return om_fail(translator->error, OM_ERROR_UNSUPPORTED,
                 "operator %s has %s, for which there is no mobile form; compile the model without it",
                 translator->op, what);
}

/* Attribute groups hold symbolic shapes, under a number that means nothing or something else on a phone. */
static void drop_groups(ProtobufCMessage *message, guint field)
{
  unsigned kept = 0;
  for (unsigned i = 0; i < message->n_unknown_fields; i++)
    if (message->unknown_fields[i].tag != field)
      message->unknown_fields[kept++] = message->unknown_fields[i];
  message->n_unknown_fields = kept;
}

static gboolean translate_attrs(const Translator *translator, Om__Attr **attrs, size_t *count);

static gboolean translate_descs(const Translator *translator, Om__TensorDesc **descs, size_t count)
{
  for (size_t i = 0; i < count; i++) {
    if (!descs[i])
      continue;
    if ((guint)descs[i]->dtype > LAST_MOBILE_DTYPE)
      return refuse(translator, om_arena_printf(translator->arena, "a tensor of type %s",
                                                om_type_name(om_desc_type(descs[i]))));
    drop_groups(&descs[i]->base, 6);
    if (!translate_attrs(translator, descs[i]->attr, &descs[i]->n_attr))
      return FALSE;
  }
  return TRUE;
}

static gboolean translate_list(const Translator *translator, Om__ListValue *list)
{
  if (list->n_dt || list->kind == OM__LIST_VALUE__KIND__TYPE) {
    list->i = list->dt;
    list->n_i = list->n_dt;
    list->n_dt = 0;
    list->kind = OM__LIST_VALUE__KIND__INT;
  }
  gboolean sound = translate_descs(translator, list->td, list->n_td);
  for (size_t i = 0; sound && i < list->n_t; i++)
    sound = translate_descs(translator, &list->t[i]->desc, 1);
  for (size_t i = 0; sound && i < list->n_named; i++)
    sound = translate_attrs(translator, list->named[i]->attr, &list->named[i]->n_attr);
  return sound;
}

static gboolean translate_value(const Translator *translator, Om__AttrDef **value)
{
  Om__AttrDef *attr = *value;
  switch (attr->value_case) {
  case OM__ATTR_DEF__VALUE__NOT_SET:
    if (attr->base.n_unknown_fields)
      *value = om_attr_new_int(translator->arena, om_attr_get_type_number(attr));
    return TRUE;
  case OM__ATTR_DEF__VALUE_FLOAT_TABLE:
    *value = om_attr_new_mobile_table(translator->arena, attr->float_table);
    return TRUE;
  case OM__ATTR_DEF__VALUE_LIST:
    return translate_list(translator, attr->list);
  case OM__ATTR_DEF__VALUE_NAMED:
    return translate_attrs(translator, attr->named->attr, &attr->named->n_attr);
  case OM__ATTR_DEF__VALUE_TD:
    return translate_descs(translator, &attr->td, 1);
  case OM__ATTR_DEF__VALUE_T:
    return translate_descs(translator, &attr->t->desc, 1);
  default:
    return TRUE;
  }
}

/* Symbolic expressions, and graphs kept as a record of fusion, are notes for the compiler that nothing runs.
 */
static gboolean is_note(const Om__AttrDef *attr)
{
  return !attr || attr->value_case == OM__ATTR_DEF__VALUE_EXPRESSION || om_attr_get_graph(attr) ||
         (om_attr_get_list(attr) && attr->list->n_g);
}

static gboolean translate_attrs(const Translator *translator, Om__Attr **attrs, size_t *count)
{
  size_t kept = 0;
  for (size_t i = 0; i < *count; i++) {
    if (is_note(attrs[i]->value))
      continue;
    if (!translate_value(translator, &attrs[i]->value))
      return FALSE;
    attrs[kept++] = attrs[i];
  }
  *count = kept;
  return TRUE;
}

static gboolean translate_op(Translator *translator, Om__OpDef *op)
{
  translator->op = op->name;
  if (op->n_subgraph_name)
    return refuse(translator, OM_ATTR(op, "_batch_num") ? "gears" : "control flow");
  if (g_str_equal(op->type, "AippData"))
    return refuse(translator, "dynamic AIPP");
  if (g_str_equal(op->type, "FileConstant"))
    return refuse(translator, "external weights");
  if (om_op_is_input(op) && !op->n_output_desc)
    return refuse(translator, "no output");
  drop_groups(&op->base, 11);
  return translate_attrs(translator, op->attr, &op->n_attr) &&
         translate_descs(translator, op->input_desc, op->n_input_desc) &&
         translate_descs(translator, op->output_desc, op->n_output_desc);
}

Om__ModelDef *om_mobile_translate(const OmFile *file, OmArena *arena, GError **error)
{
  Om__ModelDef *model = om_file_unpack_model(file, 0, arena, error);
  if (!model || !om_attr_expand(arena, &model, 1, error))
    return NULL;
  Translator translator = {arena, NULL, error};
  Om__GraphDef *network = model->graph[0];
  for (size_t i = 0; i < network->n_op; i++)
    if (!translate_op(&translator, network->op[i]))
      return NULL;
  /* The dictionary of compressed attributes, and what describes partitions that are gone. */
  static const char *const stale[] = {
      "om_compress_version", "attr_name_enum", "attr_value_enum", "attrs_use_string_value", "tasks",
      "task_index_op_name",  "om_info_list"};
  for (size_t i = 0; i < G_N_ELEMENTS(stale); i++)
    OM_UNSET(model, stale[i]);
  model->n_graph = 1;
  drop_groups(&model->base, 12);
  drop_groups(&network->base, 12);
  translator.op = network->name;
  return translate_attrs(&translator, model->attr, &model->n_attr) &&
                 translate_attrs(&translator, network->attr, &network->n_attr)
             ? model
             : NULL;
}

/* Sizes and offsets come from the file, so they are cut to what can be added up. */
static int64_t tame(int64_t number)
{
  return CLAMP(number, 0, OM_MAX_STATED_BYTES);
}

static int64_t padded_size(const Om__TensorDesc *desc)
{
  return (int64_t)om_round_up(tame(om_desc_size(desc)), ALIGNMENT);
}

static int64_t highest_end(const Om__GraphDef *network)
{
  int64_t end = 0;
  for (size_t i = 0; i < network->n_op; i++) {
    const Om__OpDef *op = network->op[i];
    for (size_t port = 0; !om_op_is_constant(op) && port < MIN(op->n_output_offset, op->n_output_desc);
         port++)
      end = MAX(end, tame(op->output_offset[port]) + padded_size(op->output_desc[port]));
  }
  return end;
}

static void describe_graph_op(OmArena *arena, Om__OpDef *op, const Om__GraphDef *network)
{
  int64_t io_size = 0;
  for (size_t i = 0; i < op->n_input_desc; i++)
    io_size += padded_size(op->input_desc[i]);
  for (size_t i = 0; i < op->n_output_desc; i++)
    io_size += padded_size(op->output_desc[i]);
  OM_SET_STRING(arena, op, "cl_name", "NPUCL");
  OM_SET_STRING(arena, op, "subgraph_name", op->name);
  OM_SET_INT(arena, op, "input_output_size", io_size);
  OM_SET_INT(arena, op, "memory_size", MAX(highest_end(network) - io_size, 0));
  OM_SET_INT(arena, op, "model_cache_offset", 0);
  OM_SET_BOOL(arena, op, "attr_flush_output_cache", FALSE);
  OM_SET_BOOL(arena, op, "attr_invalid_feature_map_cache", FALSE);
  OM_SET_BOOL(arena, op, "attr_invalid_input_cache", FALSE);
}

static Om__OpDef *add_copy(OmArena *arena, Om__GraphDef *graph, const Om__OpDef *op)
{
  Om__OpDef *copy = om_arena_copy(arena, op, sizeof *op);
  copy->id = (int64_t)graph->n_op;
  copy->n_input = copy->n_dst_name = copy->n_dst_index = 0;
  OM_APPEND(arena, graph, op, copy);
  return copy;
}

Om__OpDef *om_mobile_wrap(OmArena *arena, Om__ModelDef *model)
{
  Om__GraphDef *network = model->graph[0], *wrapper = om_message_new(arena, &om__graph_def__descriptor);
  wrapper->name = "ge_default";
  network->name = "ge_default/SubGraph_0";
  Om__OpDef call = OM__OP_DEF__INIT;
  call.name = "SubGraph_0";
  call.type = "GraphOp";
  call.has_out_attr = TRUE;
  for (size_t i = 0; i < network->n_op; i++) {
    if (!om_op_is_input(network->op[i]))
      continue;
    Om__OpDef *data = add_copy(arena, wrapper, network->op[i]);
    OM_APPEND(arena, data, input, "");
    OM_APPEND(arena, &call, input, om_arena_printf(arena, "%s:0", data->name));
    OM_APPEND(arena, &call, input_desc, data->output_desc[0]);
    OM_APPEND(arena, &call, input_offset, data->n_output_offset ? data->output_offset[0] : 0);
  }
  call.id = (int64_t)wrapper->n_op;
  Om__OpDef *graph_op = om_arena_copy(arena, &call, sizeof call);
  OM_APPEND(arena, wrapper, op, graph_op);

  /* It keeps the names of its former sources, from which the outputs take theirs. */
  Om__OpDef *output = add_copy(arena, wrapper, om_graph_def_find(network, "NetOutput"));
  for (size_t i = 0; i < output->n_input_desc; i++) {
    OM_APPEND(arena, output, input, om_arena_printf(arena, "%s:%zu", graph_op->name, i));
    OM_APPEND(arena, graph_op, output_desc, output->input_desc[i]);
    OM_APPEND(arena, graph_op, output_offset, i < output->n_input_offset ? output->input_offset[i] : 0);
  }
  describe_graph_op(arena, graph_op, network);
  model->graph = om_arena_copy(arena, (Om__GraphDef *[]){wrapper, network}, 2 * sizeof(Om__GraphDef *));
  model->n_graph = 2;
  return graph_op;
}
