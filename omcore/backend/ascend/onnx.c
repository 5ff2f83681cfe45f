#include "onnx.h"

#include "backend/rows.h"
#include "base/pairing.h"
#include "compile.h"

/* Each gear is compiled apart, and the vendor advises no more than four. */
static const guint batch_gears[] = {1, 2, 4, 8};

static gboolean can_batch(OmSource *source, const OmShape *row_shapes)
{
  for (guint i = 0; i < source->info->n_inputs; i++) {
    const OmShape *shape = &source->info->inputs[i].shape;
    if (shape->rank < 1 || shape->dims[0] != OM_UNKNOWN)
      return FALSE;
  }
  g_autoptr(OmGraph) graph = om_source_get_graph(source, NULL, NULL);
  return graph && om_graph_keeps_rows_apart(graph, row_shapes);
}

static void log_progress(const char *line, gpointer unused)
{
  if (line)
    g_info("atc: %s", line);
}

static OmSource *compile(OmSource *source, const OmProgramSpec *spec, const char *soc,
                         GCancellable *cancellable, GError **error)
{
  const OmModelInfo *info = source->info;
  g_autofree OmShape *shapes = g_memdup2(spec->input_shapes, info->n_inputs * sizeof *shapes);
  for (guint i = 0; spec->frames && i < info->n_inputs; i++)
    if (info->inputs[i].shape.rank > 0 && info->inputs[i].shape.dims[0] != OM_UNKNOWN)
      shapes[i].dims[0] = info->inputs[i].shape.dims[0];
  OmCompileOptions options = {.soc = soc,
                              .input_shapes = shapes,
                              .image = spec->frames ? &spec->image : NULL,
                              .image_input = spec->image_input,
                              .progress = log_progress};
  if (!spec->frames || !can_batch(source, shapes))
    return om_atc_compile(source, &options, NULL, cancellable, error);
  OmCompileOptions geared = options;
  geared.batch_sizes = batch_gears;
  geared.n_batch_sizes = G_N_ELEMENTS(batch_gears);
  /* The compiler refuses gears for some models that it otherwise takes, such as quantised ones. */
  return om_atc_compile(source, &geared, &options, cancellable, error);
}

static gboolean adopt_order(OmNpuGroup *group, const OmModelInfo *declared, GError **error)
{
  const OmModelInfo *compiled = group->source->info;
  if (compiled->n_inputs != declared->n_inputs || compiled->n_outputs != declared->n_outputs)
    return om_fail(
        error, OM_ERROR_UNSUPPORTED,
        "the compiler changed the number of inputs or outputs; convert the model with `omtool convert "
        "--soc` and use the result");
  g_autofree guint *inputs = om_pair_tensors(declared->inputs, compiled->inputs, declared->n_inputs);
  g_autofree guint *outputs = om_pair_tensors(declared->outputs, compiled->outputs, declared->n_outputs);
  om_npu_ports_reorder(&group->ports, inputs, outputs);
  for (guint i = 0; i < declared->n_inputs; i++) {
    const OmNpuPort *port = &group->ports.inputs[i];
    if (!port->aipp && port->type != declared->inputs[i].type)
      return om_fail(error, OM_ERROR_UNSUPPORTED,
                     "the compiler made input \"%s\" %s; convert the model with `omtool convert --soc` and "
                     "use the result",
                     declared->inputs[i].name, om_type_name(port->type));
  }
  return TRUE;
}

OmNpuGroup *om_npu_load_onnx(OmSource *source, const OmProgramSpec *spec, const OmNpuTarget *target,
                             GCancellable *cancellable, GError **error)
{
  g_autoptr(OmSource) compiled = compile(source, spec, target->machine.soc, cancellable, error);
  OmNpuGroup *group = compiled ? om_npu_group_new(compiled, target, cancellable, error) : NULL;
  if (group && !adopt_order(group, source->info, error))
    g_clear_pointer(&group, om_npu_group_free);
  return group;
}
