/* Export to the container that phones load. */
#include "format/flowtable.h"
#include "format/mobile-graph.h"
#include "format/read.h"
#include "format/store.h"
#include "format/target.h"
#include "format/write.h"

#include <glib/gstdio.h>

#define BASE_ADDRESS 0x80000000

typedef struct {
  const OmFile *file;
  OmArena *arena;
  GHashTable *ops;   /* by id */
  GArray *kernels;   /* OmBinary, each once */
  GHashTable *names; /* of those */
  size_t kernel_bytes;
  Om__MobileModelTaskDef *tasks;
} Exporter;

/* An operator can have several tasks, so a task's own name for its kernel comes first. */
static const char *add_kernel(Exporter *exporter, const Om__OpDef *op, const Om__KernelDef *def,
                              GError **error)
{
  const OmBinary *named = om_store_find_kernel(exporter->file, def->kernel_name);
  OmBinary kernel = named ? *named : (OmBinary){OM_BINARY_CORE, om_op_kernel_name(op) ?: op->name};
  if (!named && !(kernel.data = om_file_find_kernel(exporter->file, op, &kernel.size))) {
    om_fail(error, OM_ERROR_UNSUPPORTED,
            "the kernel of operator %s is not in the file, so there is no mobile form; compile the model "
            "with ATC",
            op->name);
    return NULL;
  }
  if (!g_hash_table_add(exporter->names, (char *)kernel.name))
    return kernel.name;
  g_array_append_val(exporter->kernels, kernel);
  /* Only one binary under many names can add up to more than the store. */
  exporter->kernel_bytes += kernel.size;
  if (exporter->kernel_bytes <= om_file_get_partition_size(exporter->file, OM_PARTITION_CORE_KERNELS))
    return kernel.name;
  om_fail_damaged(error, "the kernel store");
  return NULL;
}

static ProtobufCBinaryData keep(OmArena *arena, const GString *bytes)
{
  return (ProtobufCBinaryData){bytes->len, om_arena_copy(arena, bytes->str, bytes->len)};
}

static gboolean add_task(Exporter *exporter, const Om__OpDef *op, const Om__KernelDef *def, GError **error)
{
  OmArena *arena = exporter->arena;
  /* Each task reads its operator and repeats its kernel's name, and any number may share one operator. */
  if (!om_arena_charge(arena, protobuf_c_message_get_packed_size(&op->base), "the task list", error))
    return FALSE;
  g_autoptr(GString) args = g_string_new(NULL);
  g_autoptr(GString) flowtable = g_string_new(NULL);
  const char *name = add_kernel(exporter, op, def, error);
  if (!name || !om_flowtable_convert(op, def, args, flowtable, error))
    return FALSE;

  Om__KernelContext *context = om_message_new(arena, &om__kernel_context__descriptor);
  context->kernel_type = OM_KERNEL_TYPE_MOBILE_CORE;
  context->op_id = def->context->op_id;
  context->op_index = def->context->op_index;
  context->is_flowtable = flowtable->len > 0;
  context->args_count = args->len / 8;
  context->args_offset.len = 2 * (size_t)context->args_count;
  context->args_offset.data = om_arena_alloc(arena, context->args_offset.len);

  Om__MobileTaskDef *task = om_message_new(arena, &om__mobile_task_def__descriptor);
  task->type = OM_TASK_TYPE_KERNEL;
  task->kernel = om_message_new(arena, &om__mobile_kernel_def__descriptor);
  task->kernel->context = context;
  task->kernel->stub_func = (char *)name;
  task->kernel->block_dim = def->block_dim;
  task->kernel->args_size = args->len;
  task->kernel->args = keep(arena, args);
  task->kernel->flowtable = keep(arena, flowtable);
  OM_APPEND(arena, exporter->tasks, task, task);
  return TRUE;
}

static gboolean convert_task(Exporter *exporter, const Om__TaskDef *task, GError **error)
{
  const Om__KernelDef *kernel = task->kernel;
  /* What launches nothing only keeps streams in step, and a mobile model has a single stream. */
  if (!task->kernel_ex && !task->handle_kernel && !(kernel && kernel->args.len))
    return TRUE;
  const Om__KernelContext *context = kernel                ? kernel->context
                                     : task->handle_kernel ? task->handle_kernel->context
                                                           : NULL;
  int64_t id = context ? context->op_index : task->kernel_ex ? (int64_t)task->kernel_ex->op_index : -1;
  const Om__OpDef *op = g_hash_table_lookup(exporter->ops, &id);
  if (!op || (kernel && !kernel->context))
    return om_fail_damaged(error, "the task list");
  if (kernel && context->kernel_type == OM_KERNEL_TYPE_CORE)
    return add_task(exporter, op, kernel, error);
  gboolean on_cpu = task->kernel_ex || (kernel && *kernel->so_name);
  return om_fail(
      error, OM_ERROR_UNSUPPORTED,
      "operator %s (%s) runs %s, so there is no mobile form; only AI Core kernels from ATC have one",
      op->name, op->type, on_cpu ? "on the device's CPU" : "a kernel that is built in or chosen at run time");
}

static gboolean convert_tasks(Exporter *exporter, const Om__GraphDef *network, GError **error)
{
  OmArena *arena = exporter->arena;
  const Om__ModelTaskDef *standard = om_file_unpack_tasks(exporter->file, 0, arena, error);
  if (!standard)
    return FALSE;
  Om__MobileModelTaskDef *tasks = exporter->tasks =
      om_message_new(arena, &om__mobile_model_task_def__descriptor);
  tasks->version = standard->version;
  tasks->memory_size = standard->memory_size;
  tasks->weight_size = standard->weight_size;
  tasks->stream_count = 1;
  tasks->base_address = BASE_ADDRESS;
  tasks->weight_address = BASE_ADDRESS + tasks->memory_size;
  for (size_t i = 0; i < network->n_op; i++)
    if (om_op_is_input(network->op[i]) || g_str_equal(network->op[i]->type, "NetOutput"))
      OM_APPEND(arena, tasks, op, om_message_pack(arena, network->op[i]));
  for (size_t i = 0; i < standard->n_task; i++)
    if (!convert_task(exporter, standard->task[i], error))
      return FALSE;
  return tasks->n_task ||
         om_fail(error, OM_ERROR_UNSUPPORTED,
                 "the model launches no kernel, so there is no mobile form; compile it with ATC");
}

static gboolean check_kind(const OmFile *file, GError **error)
{
  const OmFileSummary *summary = &file->summary;
  if (summary->kind != OM_FILE_STANDARD && summary->kind != OM_FILE_ONNX)
    return om_fail(error, OM_ERROR_UNSUPPORTED,
                   "only a standard model of fixed shapes has a mobile form, and this file's kind is %s",
                   om_file_kind_name(summary->kind));
  return om_file_get_partition_size(file, OM_PARTITION_CORE_KERNELS) ||
         om_fail(
             error, OM_ERROR_UNSUPPORTED,
             "the file holds no AI Core kernels to export; compile the model with \"omtool convert --soc\"");
}

static GBytes *build(const OmFile *file, OmMobilePlatform platform, gboolean external_weights, GError **error)
{
  g_autoptr(OmArena) arena = om_arena_new();
  Om__ModelDef *model = check_kind(file, error) ? om_mobile_translate(file, arena, error) : NULL;
  if (!model)
    return NULL;
  g_autoptr(GHashTable) ops = om_model_def_index_ids(model, 0);
  g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GArray) kernels = g_array_new(FALSE, FALSE, sizeof(OmBinary));
  Exporter exporter = {file, arena, ops, kernels, names};
  if (!convert_tasks(&exporter, model->graph[0], error))
    return NULL;
  g_autoptr(GString) target = g_string_new(NULL);
  om_target_put(target, om_message_pack(arena, exporter.tasks), platform, kernels);

  OmCursor weights = om_file_partition(file, 0, OM_PARTITION_WEIGHTS);
  Om__OpDef *graph_op = om_mobile_wrap(arena, model);
  OM_SET_INT(arena, graph_op, "graphop_task_offset", 0);
  OM_SET_INT(arena, graph_op, "graphop_task_size", (int64_t)target->len);
  OM_SET_INT(arena, graph_op, "graphop_weight_offset", 0);
  OM_SET_INT(arena, graph_op, "graphop_weight_size", (int64_t)weights.left);
  ProtobufCBinaryData packed = om_message_pack(arena, model);

  g_auto(OmContainer) container;
  om_container_init(&container, OM_FILE_KIRIN, model->name);
  om_container_add(&container, 0, OM_PARTITION_MODEL, packed.data, packed.len);
  om_container_add(&container, 0, OM_PARTITION_WEIGHTS, weights.at, external_weights ? 0 : weights.left);
  om_container_add(&container, 0, OM_PARTITION_TASKS, target->str, target->len);
  return om_container_write(&container, error);
}

/* The name is fixed, so a folder can hold the weights of only one model. */
static gboolean write_weights(const OmFile *file, const char *path, GError **error)
{
  OmCursor partition = om_file_partition(file, 0, OM_PARTITION_WEIGHTS);
  g_autoptr(GBytes) weights = om_file_slice(file, partition.at, partition.left);
  g_autoptr(GBytes) present = om_file_read_bytes(path, NULL);
  if (!present)
    return om_file_write_bytes(path, partition.left ? partition.at : (const guint8 *)"", partition.left,
                               error);
  return g_bytes_equal(present, weights) ||
         om_fail(error, OM_ERROR_SETTINGS,
                 "%s holds another model's weights; remove it, or export to another folder", path);
}

gboolean om_file_export_mobile(const OmFile *file, const char *path, OmMobilePlatform platform,
                               gboolean external_weights, GError **error)
{
  g_autoptr(GBytes) bytes = build(file, platform, external_weights, error);
  g_autofree char *folder = g_path_get_dirname(path);
  g_autofree char *weight_path = g_build_filename(folder, OM_MOBILE_WEIGHTS, NULL);
  gboolean new_weights = external_weights && !g_file_test(weight_path, G_FILE_TEST_EXISTS);
  if (!bytes || (external_weights && !write_weights(file, weight_path, error)))
    return FALSE;
  if (om_file_write_bytes(path, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error))
    return TRUE;
  if (new_weights)
    g_unlink(weight_path);
  return FALSE;
}
