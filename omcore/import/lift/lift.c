/* The two ends of a lifted graph, and the verdict on it. */
#include "import/lift/lifter.h"

#include "format/aipp.h"

/* The caller's side of an input or output: row-major, whatever order the network sees it in. */
static const Om__TensorDesc row_major = {PROTOBUF_C_MESSAGE_INIT(&om__tensor_desc__descriptor),
                                         .layout = (char *)"ND"};

static Framework find_framework(const OmFile *file)
{
  const char *name = om_attr_get_string(OM_ATTR(file->models[0], "framework_type"), "");
  return !g_ascii_strcasecmp(name, "Onnx")         ? FRAMEWORK_ONNX
         : !g_ascii_strcasecmp(name, "TensorFlow") ? FRAMEWORK_TENSORFLOW
         : !g_ascii_strcasecmp(name, "Caffe")      ? FRAMEWORK_CAFFE
                                                   : FRAMEWORK_UNKNOWN;
}

/* Returns: (transfer full): the shapes that the inputs have in @gear, if there are gears */
static OmShape *list_input_shapes(const OmFile *file, guint gear)
{
  const OmModelInfo *info = file->info;
  OmShape *shapes = g_new(OmShape, info->n_inputs);
  for (guint i = 0; i < info->n_inputs; i++)
    shapes[i] = file->inputs[i].buffer_shape;
  if (!file->gear_case)
    return shapes;
  om_gear_fill(info->gear_kind, info->gears + (size_t)gear * info->gear_length, info->gear_length, shapes,
               info->n_inputs);
  for (guint i = 0; i < info->n_inputs; i++)
    if (info->inputs[i].aipp && !info->inputs[i].aipp->source_height)
      shapes[i] = om_aipp_buffer_shape(info->inputs[i].aipp, &shapes[i]);
  return shapes;
}

static void add_inputs(Lifter *lifter, Port *ports)
{
  const OmFile *file = lifter->file;
  g_autofree OmShape *shapes = list_input_shapes(file, lifter->gear);
  for (guint i = 0; i < file->info->n_inputs; i++) {
    const OmTensorInfo *info = &file->info->inputs[i];
    const Om__OpDef *def = file->inputs[i].op;
    Op op = {lifter, def};
    if (info->aipp && info->aipp->dynamic)
      lift_fail(&op, OM_ERROR_UNSUPPORTED,
                "only an NPU can run dynamic AIPP: compile with static AIPP, or none");
    OmShape shape = shapes[i];
    lift_check_shape(&op, &shape);
    Operand x = {om_graph_add_input(lifter->graph, info->name, info->type, &shape), shape, info->type};
    if (!info->aipp && g_str_has_prefix(info->format, "NC1HWC0"))
      lift_fail(&op, OM_ERROR_UNSUPPORTED, "the CPU takes no input in the layout %s: compile for NCHW",
                info->format);
    ports[i] = (Port){info->aipp ? x : lift_cast(&op, x, lift_widen(x.type)), &row_major, .aipp = info->aipp};
  }
}

static void add_outputs(Lifter *lifter, GArray *ports)
{
  const OmModelInfo *info = lifter->file->info;
  Op op = {lifter, lifter->file->output, .n_inputs = ports->len, .inputs = (Port *)ports->data};
  for (guint i = 0; i < info->n_outputs && !lifter->error; i++) {
    const OmTensorInfo *output = &info->outputs[i];
    if (g_str_has_prefix(output->format, "NC1HWC0") || g_str_has_prefix(output->format, "FRACTAL"))
      lift_fail(&op, OM_ERROR_UNSUPPORTED, "the CPU gives no output in the layout %s: compile for NCHW",
                output->format);
    if (i >= ports->len) {
      lift_fail(&op, OM_ERROR_INVALID, "output %u is not connected", i);
      break;
    }
    Operand y = lift_input(&op, i);
    if (!lifter->file->gear_case) {
      Om__TensorDesc stored = row_major;
      stored.shape = op.inputs[i].to ? op.inputs[i].to->shape : NULL;
      y = lift_convey(&op, y, op.inputs[i].to, &stored, FALSE);
    }
    y = lift_cast(&op, y, output->type);
    OmNode *node = om_graph_add_node(lifter->graph, output->name, "Identity", OM_VALUES(lift_plain(&op, y)));
    OmValue *value = om_node_add_output(node, output->name);
    om_value_declare(value, output->type, &y.shape);
    om_graph_add_output(lifter->graph, value);
  }
}

static void withdraw_habits(Lifter *lifter)
{
  for (guint i = 0; lifter->habit_broken && i < lifter->habitual->len; i++) {
    OmInference *inference = lifter->habitual->pdata[i];
    g_strfreev(inference->choices);
    inference->choices = g_strsplit(inference->value, "|", -1);
    g_clear_pointer(&inference->value, g_free);
    g_free(inference->rule);
    inference->rule = g_strdup("the kernel does not show it, and other convolutions pad against the habit");
  }
}

OmGraph *om_lift_draft(const OmFile *file, const OmShape *input_shapes, GKeyFile *hints,
                       GPtrArray **inferences, GError **error)
{
  guint gear = 0;
  if (file->gear_case && !om_file_find_gear(file, input_shapes, &gear, error))
    return NULL;
  g_autoptr(OmGraph) graph = om_graph_new(file->summary.name);
  g_autoptr(GHashTable) constants = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GHashTable) siblings =
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
  g_autoptr(GPtrArray) record = g_ptr_array_new_with_free_func((GDestroyNotify)om_inference_free);
  g_autoptr(GPtrArray) habitual = g_ptr_array_new();
  g_autoptr(GHashTable) called = g_hash_table_new(NULL, NULL);
  Lifter lifter = {file,
                   graph,
                   .framework = find_framework(file),
                   .gear = gear,
                   .weight_allowance = lift_weight_allowance(file),
                   .called = called,
                   .constants = constants,
                   .siblings = siblings,
                   .hints = hints,
                   .inferences = record,
                   .habitual = habitual};

  g_autofree Port *inputs = g_new0(Port, file->info->n_inputs);
  add_inputs(&lifter, inputs);
  g_autoptr(GArray) outputs =
      lifter.error ? NULL
                   : lift_graph(&lifter, file->models[0]->graph[0], 0, inputs, file->info->n_inputs, 0);
  if (outputs)
    add_outputs(&lifter, outputs);
  if (lifter.error) {
    g_propagate_error(error, lifter.error);
    return NULL;
  }
  withdraw_habits(&lifter);
  *inferences = g_steal_pointer(&record);
  return g_steal_pointer(&graph);
}

static gboolean check_settled(const OmFile *file, GPtrArray *inferences, GError **error)
{
  const OmInference *first = NULL;
  guint count = 0;
  for (guint i = 0; i < inferences->len; i++) {
    const OmInference *inference = inferences->pdata[i];
    if (!inference->value && !count++)
      first = inference;
  }
  if (!first)
    return TRUE;
  g_autofree char *path = om_hints_path(file->path ? file->path : "MODEL");
  g_autofree char *others =
      count > 1 ? g_strdup_printf(", and %u more that `omtool inspect` lists", count - 1) : g_strdup("");
  return om_fail(
      error, OM_ERROR_SETTINGS,
      "the compiler dropped a value of a fused operator, and %s: set \"%s\" under [%s] in %s%s, or let "
      "`omtool compare --recover` take them from the source ONNX",
      first->rule, first->key, first->node, path, others);
}

OmGraph *om_lift(const OmFile *file, const OmShape *input_shapes, GKeyFile *hints, GError **error)
{
  g_autoptr(GPtrArray) inferences = NULL;
  g_autoptr(OmGraph) graph = om_lift_draft(file, input_shapes, hints, &inferences, error);
  return graph && check_settled(file, inferences, error) ? g_steal_pointer(&graph) : NULL;
}

GPtrArray *om_file_list_inferences(const OmFile *file, GError **error)
{
  const OmFileSummary *summary = &file->summary;
  if (summary->obstacle || summary->portable_version || summary->kind == OM_FILE_ONNX)
    return g_ptr_array_new();
  g_autoptr(GKeyFile) hints = om_lift_read_hints(file, error);
  GPtrArray *inferences = NULL;
  g_autoptr(OmGraph) graph = hints ? om_lift_draft(file, NULL, hints, &inferences, error) : NULL;
  return graph ? inferences : NULL;
}
