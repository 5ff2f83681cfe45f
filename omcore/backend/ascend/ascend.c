/* The backend's entry points, and the choice between NPU and CPU. */
#include "ascend.h"

#include "compile.h"
#include "onnx.h"
#include "program.h"

#include <string.h>

#define MAX_DEVICES 64

typedef struct {
  OmDeviceModel base;
  OmNpuTarget target;
  OmNpuGroup *group; /* NULL for ONNX, where each program has its own */
} Model;

static OmProgram *program_new(OmDeviceModel *base, const OmProgramSpec *spec, GCancellable *cancellable,
                              GError **error)
{
  Model *model = (Model *)base;
  OmNpuGroup *group =
      model->group ? model->group : om_npu_load_onnx(base->source, spec, &model->target, cancellable, error);
  if (!group)
    return NULL;

  pthread_mutex_lock(&group->setup);
  OmNpuProgram *program = om_npu_program_new(group, spec, error);
  /* Other programs have nothing to choose between, and blank inputs may be no valid ones for them. */
  if (program && spec->frames && !om_npu_program_calibrate(program, cancellable, error))
    om_npu_program_free((OmProgram *)g_steal_pointer(&program));
  pthread_mutex_unlock(&group->setup);

  if (!program) {
    if (group != model->group)
      om_npu_group_free(group);
    return NULL;
  }
  program->base.model = base;
  program->owns_group = group != model->group;
  return &program->base;
}

static void model_free(OmDeviceModel *base)
{
  Model *model = (Model *)base;
  g_clear_pointer(&model->group, om_npu_group_free);
  om_source_unref(base->source);
  g_free(model->target.ids);
  g_free(base->device);
  g_free(base->warning);
  g_free(model);
}

static const OmBackend backend = {
    .program_new = program_new,
    .batch_new = om_npu_batch_new,
    .submit = om_npu_batch_submit,
    .batch_free = om_npu_batch_free,
    .program_free = om_npu_program_free,
    .model_free = model_free,
};

static gboolean parse_devices(Model *model, const char *text, GError **error)
{
  OmNpuTarget *target = &model->target;
  const char *colon = strchr(text, ':');
  g_auto(GStrv) numbers = g_strsplit(colon ? colon + 1 : "0", ",", -1);
  g_autoptr(GString) name = g_string_new("ascend");
  target->ids = g_new(guint, g_strv_length(numbers));
  guint64 seen = 0, id;
  for (char **number = numbers; *number; number++) {
    if (!g_ascii_string_to_unsigned(g_strstrip(*number), 10, 0, MAX_DEVICES - 1, &id, NULL) || seen >> id & 1)
      break;
    seen |= (guint64)1 << id;
    g_string_append_printf(name, "%c%u", target->n_ids ? ',' : ':', (guint)id);
    target->ids[target->n_ids++] = id;
  }
  model->base.device = g_strdup(name->str);
  return (target->n_ids && !numbers[target->n_ids]) ||
         om_fail(error, OM_ERROR_SETTINGS,
                 "device \"%s\" is not a list of different NPUs, such as ascend:0,1", text);
}

static gboolean check_target(const OmNpuTarget *target, GError **error)
{
  for (guint i = 0; i < target->n_ids; i++)
    if (target->ids[i] >= target->machine.n_devices)
      return om_fail(
          error, OM_ERROR_SETTINGS,
          "there is no device ascend:%u, as AscendCL sees %u, numbered from 0; check `npu-smi info` and "
          "ASCEND_RT_VISIBLE_DEVICES",
          target->ids[i], target->machine.n_devices);
  return TRUE;
}

static gboolean can_compile_for(const OmNpuMachine *machine, GError **error)
{
  g_autofree char *atc = om_atc_find(error);
  return atc && (*machine->soc || om_fail(error, OM_ERROR_DEVICE,
                                          "AscendCL does not name this chip; convert the model with `omtool "
                                          "convert --soc`"));
}

static gboolean model_load(Model *model, const OmDeviceOptions *options, GCancellable *cancellable,
                           GError **error)
{
  OmNpuTarget *target = &model->target;
  target->instances = options->instances;
  target->loss = &model->base.loss;
  if (options->instances > OM_NPU_MAX_INSTANCES)
    return om_fail(error, OM_ERROR_LIMIT, "instances is %u, and the limit is %d", options->instances,
                   OM_NPU_MAX_INSTANCES);
  if (!parse_devices(model, options->device, error) ||
      om_acl_start(&target->machine, error) != OM_ACL_READY || !check_target(target, error))
    return FALSE;
  if (options->precision != OM_PRECISION_F32)
    model->base.warning = g_strdup("precision has no effect on an NPU, where the compiler settles it");
  if (model->base.source->kind == OM_SOURCE_ONNX)
    return can_compile_for(&target->machine, error);
  model->group = om_npu_group_new(model->base.source, target, cancellable, error);
  return model->group != NULL;
}

OmDeviceModel *om_ascend_open(OmSource *source, const OmDeviceOptions *options, GCancellable *cancellable,
                              GError **error)
{
  Model *model = g_new0(Model, 1);
  model->base.backend = &backend;
  model->base.source = om_source_ref(source);
  if (model_load(model, options, cancellable, error))
    return &model->base;
  model_free(&model->base);
  return NULL;
}

/* Whether @source can run on device 0. @error is OM_ERROR_UNSUPPORTED if the fault is not the device's. */
static gboolean suits_npu(OmSource *source, const OmNpuMachine *machine, GError **error)
{
  if (source->kind == OM_SOURCE_PORTABLE)
    return om_fail(error, OM_ERROR_UNSUPPORTED,
                   "the model was converted for the CPU; for the NPU, convert its ONNX source with --soc %s",
                   *machine->soc ? machine->soc : "CHIP");
  if (source->kind == OM_SOURCE_ONNX) {
    g_autoptr(GError) obstacle = NULL;
    return can_compile_for(machine, &obstacle) ||
           om_fail(error, OM_ERROR_UNSUPPORTED, "%s", obstacle->message);
  }
  if (g_strcmp0(source->soc, machine->soc) == 0)
    return TRUE;
  /* Some chips take one another's models, and old files name none. */
  OmNpuGroup *trial = om_npu_group_new(source, &(OmNpuTarget){*machine, 1, (guint[]){0}, 1}, NULL, error);
  if (!trial)
    return FALSE;
  om_npu_group_free(trial);
  return TRUE;
}

gboolean om_ascend_choose_device(OmSource *source, char **device, char **warning, GError **error)
{
  OmNpuMachine machine;
  g_autoptr(GError) obstacle = NULL;
  OmAclState state = om_acl_start(&machine, &obstacle);
  gboolean use_npu = state == OM_ACL_READY && suits_npu(source, &machine, &obstacle);
  gboolean broken = state == OM_ACL_BROKEN || (state == OM_ACL_READY && !use_npu &&
                                               !g_error_matches(obstacle, OM_ERROR, OM_ERROR_UNSUPPORTED));
  *device = *warning = NULL;
  if (broken && source->kind != OM_SOURCE_PORTABLE)
    return om_fail(error, OM_ERROR_DEVICE, "the NPU does not work, and only device=cpu runs without it: %s",
                   obstacle->message);
  *device = g_strdup(use_npu ? "ascend:0" : "cpu");
  if (!use_npu && state != OM_ACL_ABSENT)
    *warning = g_strdup_printf("running on the CPU and not on an NPU: %s", obstacle->message);
  return TRUE;
}
