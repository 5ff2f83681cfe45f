/* Working memory and the launch list. The CPU engine plans for itself and reads neither, so the memory plan
 * is the plainest one: every tensor of known size has a place of its own. */
#include "builder/encoder.h"

#include "format/tasks.h"

enum { MEMORY_ALIGNMENT = 512, CPU_ARGS_HEAD = 20 };

static guint64 place_outputs(OmArena *arena, const Om__GraphDef *graph, guint64 offset)
{
  for (size_t i = 0; i < graph->n_op; i++) {
    Om__OpDef *op = graph->op[i];
    /* A constant has its offset in the weights, and a submodel's operators are placed before the root's. */
    while (op->n_output_offset < op->n_output_desc) {
      guint64 size = op->output_desc[op->n_output_offset]->size;
      OM_APPEND(arena, op, output_offset, offset);
      offset += om_round_up(size, MEMORY_ALIGNMENT);
    }
  }
  return offset;
}

static void plan_memory(OmEncoder *encoder)
{
  OmArena *arena = encoder->job->arena;
  const Om__ModelDef *model = encoder->model;
  guint64 shared = 0;
  for (size_t g = 0; g < model->n_graph; g++)
    if (!g_hash_table_contains(encoder->gears, model->graph[g]))
      shared = place_outputs(arena, model->graph[g], shared);
  /* Only one gear runs at a time, so they all start at the same place. */
  encoder->memory_size = shared;
  for (size_t g = 0; g < model->n_graph; g++) {
    guint64 end = place_outputs(arena, model->graph[g], shared);
    encoder->memory_size = MAX(encoder->memory_size, end);
  }
  for (guint i = 0; i < encoder->edges->len; i++) {
    OmEdge edge = g_array_index(encoder->edges, OmEdge, i);
    OM_APPEND(arena, edge.consumer, input_offset, edge.from.op->output_offset[edge.from.index]);
  }
}

static Om__NodeDef__Tensor *node_tensor(OmArena *arena, const Om__TensorDesc *desc)
{
  Om__NodeDef__Tensor *tensor = om_message_new(arena, &om__node_def__tensor__descriptor);
  tensor->type = om_type_to_acl(om_desc_type(desc));
  tensor->shape = om_message_new(arena, &om__node_def__shape__descriptor);
  tensor->shape->format = om_format_number(desc->layout);
  OmShape shape = {OM_UNKNOWN};
  om_desc_shape(desc, &shape, NULL);
  tensor->shape->unknown_rank = shape.rank < 0;
  for (int d = 0; d < shape.rank; d++) {
    OM_APPEND(arena, tensor->shape, dim, om_message_new(arena, &om__node_def__shape__dim__descriptor));
    tensor->shape->dim[d]->size = shape.dims[d];
  }
  return tensor;
}

/* NULL for a kind that a NodeDef does not carry. */
static Om__NodeDef__Value *node_value(OmArena *arena, const Om__AttrDef *attr)
{
  Om__NodeDef__Value *value = om_message_new(arena, &om__node_def__value__descriptor);
  switch (attr->value_case) {
  case OM__ATTR_DEF__VALUE_I:
    value->value_case = OM__NODE_DEF__VALUE__VALUE_I;
    value->i = attr->i;
    return value;
  case OM__ATTR_DEF__VALUE_F:
    value->value_case = OM__NODE_DEF__VALUE__VALUE_F;
    value->f = attr->f;
    return value;
  case OM__ATTR_DEF__VALUE_S:
    value->value_case = OM__NODE_DEF__VALUE__VALUE_S;
    value->s = attr->s;
    return value;
  case OM__ATTR_DEF__VALUE_LIST:
    value->value_case = OM__NODE_DEF__VALUE__VALUE_ARRAY;
    value->array = om_message_new(arena, &om__node_def__array__descriptor);
    *value->array = (Om__NodeDef__Array){
        value->array->base, .n_s = attr->list->n_s, .s = attr->list->s, .n_i = attr->list->n_i,
        .i = attr->list->i, .n_f = attr->list->n_f, .f = attr->list->f};
    return value;
  default:
    return NULL;
  }
}

static ProtobufCBinaryData pack_node(OmArena *arena, const Om__OpDef *op)
{
  Om__NodeDef *node = om_message_new(arena, &om__node_def__descriptor);
  node->op = op->type;
  for (size_t i = 0; i < op->n_attr; i++) {
    Om__NodeDef__Entry *entry = om_message_new(arena, &om__node_def__entry__descriptor);
    entry->key = (char *)om_bytes_text(op->attr[i]->key);
    entry->value = om_is_container_attribute(entry->key) ? NULL : node_value(arena, op->attr[i]->value);
    if (entry->value)
      OM_APPEND(arena, node, attr, entry);
  }
  for (size_t i = 0; i < op->n_input; i++)
    if (*op->input[i])
      OM_APPEND(arena, node, input, node_tensor(arena, op->input_desc[i]));
  for (size_t i = 0; i < op->n_output_desc; i++)
    OM_APPEND(arena, node, output, node_tensor(arena, op->output_desc[i]));
  return om_message_pack(arena, node);
}

/* A head, room for the address of each tensor, and the node. */
static void launch_on_cpu(OmArena *arena, Om__OpDef *op, const OmTask *task, Om__KernelDef *kernel,
                          GString *args)
{
  ProtobufCBinaryData node = pack_node(arena, op);
  size_t n_addresses = op->n_input_offset + op->n_output_offset;
  om_put(args, 4, CPU_ARGS_HEAD + 8 * n_addresses + 4 + node.len);
  om_put(args, 4, n_addresses);
  om_put_zeros(args, 4 + 8 + 8 * n_addresses);
  om_put(args, 4, node.len);
  om_put_bytes(args, node.data, node.len);

  kernel->context->kernel_type = task->kind == OM_TASK_CPU ? OM_KERNEL_TYPE_CPU : OM_KERNEL_TYPE_CUSTOM_CPU;
  kernel->so_name = (char *)(task->library ?: "libcpu_kernels.so");
  kernel->kernel_name = (char *)(task->kernel ?: "RunCpuKernel");
  OM_SET_STRING(arena, op, "kernelSo", kernel->so_name);
  OM_SET_STRING(arena, op, "funcName", kernel->kernel_name);
  Om__AttrDef *copy = om_attr_new(arena, OM__ATTR_DEF__VALUE_BT);
  copy->bt = node;
  OM_SET(arena, op, "customized_op_def", copy);
}

/* The address of each tensor, with working memory at 0 and the weights after it. */
static void launch_on_core(const OmEncoder *encoder, Om__OpDef *op, const OmTask *task, Om__KernelDef *kernel,
                           GString *args)
{
  OmArena *arena = encoder->job->arena;
  for (size_t i = 0, connected = 0; i < op->n_input; i++)
    if (*op->input[i])
      om_put(args, 8, op->input_offset[connected++] + (op->is_input_const[i] ? encoder->memory_size : 0));
  for (size_t i = 0; i < op->n_output_offset; i++)
    om_put(args, 8, op->output_offset[i]);

  kernel->context->kernel_type = OM_KERNEL_TYPE_CORE;
  kernel->context->args_count = 1;
  kernel->context->args_offset = (ProtobufCBinaryData){2, om_arena_alloc(arena, 2)};
  kernel->context->args_format = (char *)(task->args_format ?: "");
  kernel->stub_func = kernel->kernel_name = (char *)(task->kernel ?: op->name);
  OM_SET_STRING(arena, op, "_kernelname", kernel->kernel_name);
}

static Om__TaskDef *make_task(const OmEncoder *encoder, Om__OpDef *op, const OmTask *task)
{
  OmArena *arena = encoder->job->arena;
  Om__KernelDef *kernel = om_message_new(arena, &om__kernel_def__descriptor);
  kernel->context = om_message_new(arena, &om__kernel_context__descriptor);
  kernel->context->op_index = op->id;
  kernel->block_dim = MAX(task->block_dim, 1);
  g_autoptr(GString) args = g_string_new(NULL);
  if (task->kind == OM_TASK_CORE)
    launch_on_core(encoder, op, task, kernel, args);
  else
    launch_on_cpu(arena, op, task, kernel, args);
  kernel->args = (ProtobufCBinaryData){args->len, om_arena_copy(arena, args->str, args->len)};
  kernel->args_size = args->len;

  Om__TaskDef *def = om_message_new(arena, &om__task_def__descriptor);
  def->type = OM_TASK_TYPE_KERNEL;
  def->stream_id = task->stream;
  def->kernel = kernel;
  op->stream_id = task->stream;
  return def;
}

static gboolean check_kernel(const OmBuilder *builder, GHashTable *core_kernels, const Om__OpDef *op,
                             const OmTask *task, GError **error)
{
  gboolean has_cpu_kernels = builder->kernels->len > g_hash_table_size(core_kernels);
  const char *name = task->kernel ?: op->name;
  if (task->kind == OM_TASK_CORE ? g_hash_table_contains(core_kernels, name)
                                 : task->kind != OM_TASK_CUSTOM_CPU || has_cpu_kernels)
    return TRUE;
  return om_fail(error, OM_ERROR_SETTINGS, "the task of node %s needs the kernel %s; add it to the builder",
                 op->name, name);
}

static const OmTask *find_operator_task(const OmBuilder *builder, const char *type)
{
  return g_hash_table_lookup(builder->operator_tasks, type) ?: builder->default_task;
}

static gboolean make_tasks(OmEncoder *encoder, gboolean sized, GError **error)
{
  OmArena *arena = encoder->job->arena;
  const OmBuilder *builder = encoder->builder;
  g_autoptr(GHashTable) core_kernels = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < builder->kernels->len; i++)
    if (g_array_index(builder->kernels, OmBinary, i).kind == OM_BINARY_CORE)
      g_hash_table_add(core_kernels, (char *)g_array_index(builder->kernels, OmBinary, i).name);

  Om__ModelTaskDef *list = om_message_new(arena, &om__model_task_def__descriptor);
  Om__AttrDef *names = om_attr_new_strings(arena);
  list->stream_count = 1;
  for (guint i = 0; i < encoder->steps->len; i++) {
    OmStep step = g_array_index(encoder->steps, OmStep, i);
    OmNodeSettings settings = om_builder_get_node(builder, step.node);
    const OmTask *task = settings.task ?: find_operator_task(builder, step.op->type);
    if (settings.input_lists)
      OM_SET(arena, step.op, "_dynamic_inputs_indexes", settings.input_lists);
    if (settings.output_lists)
      OM_SET(arena, step.op, "_dynamic_outputs_indexes", settings.output_lists);
    if (task->kind == OM_TASK_NONE)
      continue;
    if (!check_kernel(builder, core_kernels, step.op, task, error))
      return FALSE;
    OM_APPEND(arena, list, task, make_task(encoder, step.op, task));
    om_attr_add_string(arena, names, step.op->name);
    list->stream_count = MAX(list->stream_count, task->stream + 1);
  }
  list->memory_size = sized ? encoder->memory_size : 0;
  list->weight_size = encoder->job->weight_file ? 0 : encoder->weights.bytes->len;
  encoder->n_tasks = list->n_task;
  encoder->tasks = om_message_pack(arena, list);

  Om__ModelDef *model = encoder->model;
  OM_SET_INT(arena, model, "memory_size", (int64_t)list->memory_size);
  OM_SET_INT(arena, model, "weight_size", (int64_t)list->weight_size);
  OM_SET_INT(arena, model, "stream_num", list->stream_count);
  OM_SET_INT(arena, model, "event_num", 0);
  OM_SET_INT(arena, model, "task_gen_base_addr", 0);
  OM_SET_INT(arena, model, "task_gen_weight_addr", (int64_t)encoder->memory_size);
  OM_SET(arena, model, "task_index_op_name", names);
  return TRUE;
}

gboolean om_encode_tasks(OmJob *job, GError **error)
{
  const Om__ModelDef *root = ((OmEncoder *)job->encoders->pdata[0])->model;
  int64_t id = 0;
  for (size_t g = 0; g < root->n_graph; g++)
    for (size_t i = 0; i < root->graph[g]->n_op; i++)
      root->graph[g]->op[i]->id = id++;
  for (guint i = job->encoders->len; i-- > 0;) {
    plan_memory(job->encoders->pdata[i]);
    if (!make_tasks(job->encoders->pdata[i], i > 0 || !job->unknown_shape, error))
      return FALSE;
  }
  return TRUE;
}
