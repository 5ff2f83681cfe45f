#include "format/tasks.h"

#include "format/read.h"
#include "format/target.h"

Om__ModelTaskDef *om_file_unpack_tasks(const OmFile *file, guint model, OmArena *arena, GError **error)
{
  OmCursor packed = om_file_partition(file, model, OM_PARTITION_TASKS);
  return om_message_unpack(arena, &om__model_task_def__descriptor, packed.at, packed.left, "the task list",
                           error);
}

GHashTable *om_model_def_index_ids(const Om__ModelDef *model, size_t first)
{
  GHashTable *ops = g_hash_table_new(g_int64_hash, g_int64_equal);
  for (size_t g = first; g < model->n_graph; g++)
    for (size_t i = 0; i < model->graph[g]->n_op; i++)
      g_hash_table_insert(ops, &model->graph[g]->op[i]->id, model->graph[g]->op[i]);
  return ops;
}

/* As om_model_def_index_ids(), but gives names. Any number of tasks may share one. */
static GHashTable *index_names(OmArena *arena, const Om__ModelDef *model, size_t first)
{
  GHashTable *names = om_model_def_index_ids(model, first);
  GHashTableIter iter;
  g_hash_table_iter_init(&iter, names);
  /* Older files leave a task's id at 0, which is an input's. */
  for (const Om__OpDef *op; g_hash_table_iter_next(&iter, NULL, (gpointer *)&op);)
    g_hash_table_iter_replace(
        &iter, om_op_is_input(op) ? NULL : (char *)om_text_from_file(arena, op->name, G_MAXSSIZE));
  return names;
}

static const char *node_name(GHashTable *names, int64_t id)
{
  return g_hash_table_lookup(names, &id);
}

/* For the three kinds of kernel message, which share these field names. */
#define DESCRIBE_LAUNCH(info, def, name)                                                                     \
  G_STMT_START                                                                                               \
  {                                                                                                          \
    (info).node = (def)->context ? node_name(names, (def)->context->op_index) : NULL;                        \
    (info).kernel = *(name) ? om_text_from_file(arena, name, G_MAXSSIZE) : NULL;                             \
    (info).block_dim = (def)->block_dim;                                                                     \
    (info).args = (def)->args.data;                                                                          \
    (info).args_size = (def)->args.len;                                                                      \
  }                                                                                                          \
  G_STMT_END

static gboolean read_standard(const OmFile *file, guint model, GArray *infos, GError **error)
{
  OmArena *arena = file->cache->arena;
  const Om__ModelTaskDef *list = om_file_unpack_tasks(file, model, arena, error);
  g_autoptr(GHashTable) names = index_names(arena, file->models[model], 0);
  for (size_t i = 0; list && i < list->n_task; i++) {
    const Om__TaskDef *task = list->task[i];
    OmTaskInfo info = {task->type, task->stream_id};
    if (task->kernel) {
      const char *name = *task->kernel->kernel_name ? task->kernel->kernel_name : task->kernel->stub_func;
      DESCRIBE_LAUNCH(info, task->kernel, name);
      info.flowtable = task->kernel->flowtable.data;
      info.flowtable_size = task->kernel->flowtable.len;
    } else if (task->handle_kernel) {
      DESCRIBE_LAUNCH(info, task->handle_kernel, task->handle_kernel->dev_func);
    } else if (task->kernel_ex) {
      info.node = node_name(names, task->kernel_ex->op_index);
    }
    g_array_append_val(infos, info);
  }
  return list != NULL;
}

static gboolean read_mobile(const OmFile *file, GArray *infos, GError **error)
{
  OmArena *arena = file->cache->arena;
  g_autoptr(GHashTable) names = index_names(arena, file->models[0], 1);
  for (OmTargetWalk walk = {0}; om_target_next(file, &walk);) {
    OmCursor packed = walk.tasks;
    if (packed.overrun)
      return om_fail_damaged(error, "a compiled target");
    const Om__MobileModelTaskDef *list = om_message_unpack(arena, &om__mobile_model_task_def__descriptor,
                                                           packed.at, packed.left, "the task list", error);
    if (!list)
      return FALSE;
    for (size_t i = 0; i < list->n_task; i++) {
      const Om__MobileTaskDef *task = list->task[i];
      OmTaskInfo info = {task->type, task->stream_id};
      if (task->kernel) {
        DESCRIBE_LAUNCH(info, task->kernel, task->kernel->stub_func);
        info.flowtable = task->kernel->flowtable.data;
        info.flowtable_size = task->kernel->flowtable.len;
      }
      g_array_append_val(infos, info);
    }
  }
  return TRUE;
}

static GArray *read_tasks(const OmFile *file, GError **error)
{
  g_autoptr(GArray) infos = g_array_new(FALSE, FALSE, sizeof(OmTaskInfo));
  for (guint model = 0; file->models && model < file->summary.n_models; model++)
    if (!(file->summary.kind == OM_FILE_KIRIN ? read_mobile(file, infos, error)
                                              : read_standard(file, model, infos, error)))
      return NULL;
  return g_steal_pointer(&infos);
}

GArray *om_file_list_tasks(const OmFile *file, GError **error)
{
  pthread_mutex_lock(&file->cache->lock);
  if (!file->cache->tasks)
    file->cache->tasks = read_tasks(file, error);
  GArray *tasks = file->cache->tasks ? g_array_copy(file->cache->tasks) : NULL;
  pthread_mutex_unlock(&file->cache->lock);
  return tasks;
}
