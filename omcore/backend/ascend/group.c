#include "group.h"

#include "format/file.h"

#include <string.h>

/* What the group has on one device. The functions that take it run in om_npu_call(). */
struct OmNpuResident {
  OmNpuGroup *group;
  OmNpu *npu;
  void *file; /* on a board, the library wants the file in device memory */
  guint n_loaded, n_wanted;
  size_t free_memory;
};

static gboolean create_context(gpointer data, GError **error)
{
  OmNpu *npu = ((OmNpuResident *)data)->npu;
  /* Not the device's default context, which another user of the library could reset. */
  return ACL(error, aclrtCreateContext, &npu->context, (int32_t)npu->id);
}

/* The library only finds weights beside a file that it reads itself. */
static gboolean has_external_weights(const OmSource *source)
{
  g_autoptr(GPtrArray) files = om_file_read_external(source->file, NULL);
  return files && files->len;
}

static gboolean load_file(OmNpuResident *resident, uint32_t *id, GError **error)
{
  const OmSource *source = resident->group->source;
  if (resident->group->loads_by_path)
    return ACL(error, aclmdlLoadFromFile, source->path, id);
  size_t size;
  const void *bytes = g_bytes_get_data(source->bytes, &size);
  if (resident->group->machine.shared_memory && !resident->file) {
    if (!ACL(error, aclrtMalloc, &resident->file, size, ACL_HUGE_PAGES_FIRST))
      return FALSE;
    memcpy(resident->file, bytes, size);
  }
  return ACL(error, aclmdlLoadFromMem, resident->file ? resident->file : bytes, size, id);
}

/* Which chips can share a model is the library's to say, so this only explains its refusal. */
static void explain_refusal(const OmNpuGroup *group, GError **error)
{
  const OmSource *source = group->source;
  const char *soc = *group->machine.soc ? group->machine.soc : "CHIP";
  gboolean other_chip =
      (om_acl_code == ACL_ENGINE_FAILURE || om_acl_code == ACL_WRONG_SOC) && g_strcmp0(source->soc, soc) != 0;
  if (source->kind == OM_SOURCE_PORTABLE)
    g_prefix_error(error,
                   "the model was converted for the CPU and holds no NPU code, so use device=cpu or convert "
                   "its ONNX source with --soc %s: ",
                   soc);
  else if (other_chip && source->soc)
    g_prefix_error(error,
                   "the model was compiled for %s but this chip is %s, so convert it again with --soc %s: ",
                   source->soc, *group->machine.soc ? soc : "another", soc);
  if (source->kind == OM_SOURCE_PORTABLE || other_chip)
    (*error)->code = OM_ERROR_UNSUPPORTED;
}

static gboolean load_instance(gpointer data, GError **error)
{
  OmNpuResident *resident = data;
  if (!load_file(resident, &resident->npu->executors[resident->n_loaded].model, error)) {
    if (resident->n_loaded == 0)
      explain_refusal(resident->group, error);
    return FALSE;
  }
  resident->n_loaded++;
  return TRUE;
}

static gboolean unload_surplus(gpointer data, GError **error)
{
  OmNpuResident *resident = data;
  while (resident->n_loaded > resident->n_wanted)
    ACL(NULL, aclmdlUnload, resident->npu->executors[--resident->n_loaded].model);
  return TRUE;
}

static gboolean leave_device(gpointer data, GError **error)
{
  OmNpuResident *resident = data;
  resident->n_wanted = 0;
  unload_surplus(resident, error);
  ACL_CLEAR(resident->file, aclrtFree);
  ACL_CLEAR(resident->npu->context, aclrtDestroyContext);
  return TRUE;
}

static gboolean read_ports(gpointer data, GError **error)
{
  OmNpuResident *resident = data;
  OmNpuGroup *group = resident->group;
  return om_npu_ports_read(&group->ports, resident->npu->executors[0].model, group->source->info, error);
}

static gboolean read_free_memory(gpointer data, GError **error)
{
  size_t total;
  return ACL(error, aclrtGetMemInfo, ACL_MEMORY_DDR, &((OmNpuResident *)data)->free_memory, &total);
}

gboolean om_npu_group_has_room(OmNpuGroup *group)
{
  const OmFileSummary *summary = om_file_get_summary(group->source->file);
  size_t needed = g_bytes_get_size(group->source->bytes) + MAX(summary->work_size, 0);
  for (guint i = 0; om_acl.aclrtGetMemInfo && i < group->dispatcher.n_npus; i++) {
    OmNpuResident *resident = &group->residents[i];
    if (!om_npu_call(resident->npu, read_free_memory, resident, NULL) || resident->free_memory / 4 < needed)
      return FALSE;
  }
  return TRUE;
}

void om_npu_group_remove_instance(OmNpuGroup *group)
{
  group->instances--;
  for (guint i = 0; i < group->dispatcher.n_npus; i++) {
    OmNpuResident *resident = &group->residents[i];
    om_npu_worker_stop(&resident->npu->executors[group->instances]);
    if (om_npu_is_stuck(resident->npu))
      continue;
    resident->n_wanted = group->instances;
    om_npu_release(resident->npu, unload_surplus, resident);
  }
}

gboolean om_npu_group_add_instance(OmNpuGroup *group, GError **error)
{
  guint instance = group->instances++;
  for (guint i = 0; i < group->dispatcher.n_npus; i++) {
    OmNpu *npu = group->residents[i].npu;
    if (!om_npu_call(npu, load_instance, &group->residents[i], error) ||
        !om_npu_worker_start(&npu->executors[instance], npu, OM_STEP_EXECUTE, error)) {
      om_npu_group_remove_instance(group);
      return FALSE;
    }
  }
  return TRUE;
}

static gboolean load(OmNpuGroup *group, guint instances, GCancellable *cancellable, GError **error)
{
  for (guint i = 0; i < group->dispatcher.n_npus; i++)
    if (!om_npu_call(group->residents[i].npu, create_context, &group->residents[i], error))
      return FALSE;
  if (!om_npu_dispatcher_start(&group->dispatcher, error))
    return FALSE;
  while (group->instances < instances)
    if (g_cancellable_set_error_if_cancelled(cancellable, error) || !om_npu_group_add_instance(group, error))
      return FALSE;
  return om_npu_call(group->residents[0].npu, read_ports, &group->residents[0], error);
}

OmNpuGroup *om_npu_group_new(OmSource *source, const OmNpuTarget *target, GCancellable *cancellable,
                             GError **error)
{
  if (!om_file_check_external_for_npu(source->file, error))
    return NULL;
  OmNpuGroup *group = g_new0(OmNpuGroup, 1);
  om_npu_dispatcher_init(&group->dispatcher, target->ids, target->n_ids, target->loss);
  pthread_mutex_init(&group->setup, NULL);
  group->machine = target->machine;
  group->source = om_source_ref(source);
  group->loads_by_path = has_external_weights(source);
  /* By the time that instances are measured, another file may be at that path. */
  group->tunable = target->instances == 0 && !group->loads_by_path;
  group->residents = g_new(OmNpuResident, target->n_ids);
  for (guint i = 0; i < target->n_ids; i++)
    group->residents[i] = (OmNpuResident){group, &group->dispatcher.npus[i]};
  if (!load(group, MAX(target->instances, 1), cancellable, error))
    g_clear_pointer(&group, om_npu_group_free);
  return group;
}

void om_npu_group_free(OmNpuGroup *group)
{
  om_npu_dispatcher_stop(&group->dispatcher);
  gboolean released = TRUE;
  for (guint i = 0; i < group->dispatcher.n_npus; i++)
    released &= om_npu_release(group->residents[i].npu, leave_device, &group->residents[i]);
  if (!released) {
    om_acl_abandon(group);
    return;
  }
  om_npu_dispatcher_clear(&group->dispatcher);
  om_npu_ports_clear(&group->ports);
  om_source_unref(group->source);
  pthread_mutex_destroy(&group->setup);
  g_free(group->residents);
  g_free(group);
}
