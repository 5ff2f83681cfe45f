/* Gives two models the same input, and compares their outputs. */
#include "runtime/compare/compare.h"

#include "backend/cpu/ops/evaluate.h"
#include "base/pairing.h"
#include "format/file.h"
#include "import/aipp.h"

#include <om/model.h>
#include <string.h>

static gboolean has_aipp(const OmModelInfo *info)
{
  for (guint i = 0; i < info->n_inputs; i++)
    if (info->inputs[i].aipp)
      return TRUE;
  return FALSE;
}

/* Only a stream of pictures sets it. */
static gboolean check_aipp_is_static(const OmSource *source, GError **error)
{
  for (guint i = 0; i < source->info->n_inputs; i++)
    if (source->info->inputs[i].aipp && source->info->inputs[i].aipp->dynamic)
      return om_fail(error, OM_ERROR_UNSUPPORTED,
                     "%s has dynamic AIPP, which cannot be compared; convert it with static AIPP, or none",
                     source->path);
  return TRUE;
}

static gboolean is_complex(const OmTensor *tensor)
{
  return tensor->type == OM_TYPE_COMPLEX64 || tensor->type == OM_TYPE_COMPLEX128;
}

OmTensor *om_tensor_new_noise(GRand *random, OmType type, const OmShape *shape, GError **error)
{
  g_autoptr(OmTensor) noise = om_tensor_new(OM_TYPE_FLOAT32, shape, error);
  /* Wider integers are sizes or indices, for which 1 is the safest. */
  double least = om_type_is_float(type) || type == OM_TYPE_UINT8 ? 0 : 1,
         most = type == OM_TYPE_UINT8 ? 256 : 1;
  for (size_t i = 0; noise && i < om_tensor_count(noise); i++)
    ((float *)noise->data)[i] = g_rand_double_range(random, least, most);
  return noise ? om_tensor_convert(noise, type, error) : NULL;
}

/* The declared shapes, at the first gear. Returns: (transfer full) */
static OmShape *declared_shapes(const OmModelInfo *info, gboolean use_gear)
{
  OmShape *shapes = g_new0(OmShape, info->n_inputs + 1);
  for (guint i = 0; i < info->n_inputs; i++)
    shapes[i] = info->inputs[i].shape;
  if (use_gear && info->n_gears)
    om_gear_fill(info->gear_kind, info->gears, info->gear_length, shapes, info->n_inputs);
  return shapes;
}

static gboolean make_inputs(OmSide *side, const OmModelInfo *peer, GError **error)
{
  const OmModelInfo *info = side->source->info;
  g_autofree guint *pairs = om_pair_tensors(info->inputs, peer->inputs, info->n_inputs);
  g_autofree OmShape *own = declared_shapes(info, FALSE), *geared = declared_shapes(info, TRUE);
  g_autofree OmShape *theirs = declared_shapes(peer, TRUE);
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  for (guint i = 0; i < info->n_inputs; i++) {
    const OmTensorInfo *input = &info->inputs[i], *counterpart = &peer->inputs[pairs[i]];
    OmShape shape = own[i].rank == OM_UNKNOWN ? theirs[pairs[i]] : own[i];
    for (int axis = 0; axis < shape.rank; axis++) {
      gboolean alike =
          theirs[pairs[i]].rank == shape.rank && (axis == 0 || !input->aipp == !counterpart->aipp);
      const int64_t choices[] = {alike ? theirs[pairs[i]].dims[axis] : OM_UNKNOWN,
                                 geared[i].rank == shape.rank ? geared[i].dims[axis] : OM_UNKNOWN,
                                 input->max.rank == shape.rank ? input->max.dims[axis] : OM_UNKNOWN,
                                 axis ? OM_UNKNOWN : 1};
      for (size_t k = 0; k < G_N_ELEMENTS(choices) && shape.dims[axis] == OM_UNKNOWN; k++)
        shape.dims[axis] = choices[k];
    }
    if (om_shape_count(&shape) == OM_UNKNOWN)
      return om_fail(error, OM_ERROR_SETTINGS, "neither model fixes the shape of \"%s\": give the inputs",
                     input->name);
    OmTensor *noise = om_tensor_new_noise(random, input->type, &shape, error);
    if (!noise)
      return FALSE;
    g_ptr_array_add(side->inputs, noise);
  }
  return TRUE;
}

static OmTensor *apply_aipp(OmTensor *picture, const OmAipp *aipp, GError **error)
{
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  OmValue *pixels = om_graph_add_input(graph, NULL, picture->type, &picture->shape);
  OmValue *values = om_aipp_apply(graph, pixels, aipp, OM_TYPE_FLOAT32, error);
  if (!values)
    return NULL;
  om_graph_add_output(graph, values);
  g_autoptr(OmGraph) fixed = om_graph_specialise(graph, &picture->shape, error);
  OmTensor *result = NULL;
  return fixed && om_graph_evaluate(fixed, &picture, &result, error) ? result : NULL;
}

static gboolean add_input(OmSide *side, OmTensor *tensor, GError **error)
{
  const OmTensorInfo *input = &side->source->info->inputs[side->inputs->len];
  gboolean fits = input->shape.rank == OM_UNKNOWN || input->shape.rank == tensor->shape.rank;
  for (int axis = 0; fits && axis < input->shape.rank; axis++)
    fits = input->shape.dims[axis] == OM_UNKNOWN || input->shape.dims[axis] == tensor->shape.dims[axis];
  if (!fits) {
    g_autofree char *wanted = om_shape_to_string(&input->shape), *given = om_shape_to_string(&tensor->shape);
    return om_fail(error, OM_ERROR_SETTINGS, "%s takes %s as \"%s\", so it cannot be given %s",
                   side->source->path, wanted, input->name, given);
  }
  OmTensor *converted = om_tensor_convert(tensor, input->type, error);
  if (converted)
    g_ptr_array_add(side->inputs, converted);
  return converted != NULL;
}

static gboolean derive_inputs(OmSide *side, const OmSide *from, GError **error)
{
  const OmModelInfo *info = side->source->info, *from_info = from->source->info;
  g_autofree guint *pairs = om_pair_tensors(info->inputs, from_info->inputs, info->n_inputs);
  for (guint i = 0; i < info->n_inputs; i++) {
    OmTensor *given = from->inputs->pdata[pairs[i]];
    const OmAipp *aipp = info->inputs[i].aipp ? NULL : from_info->inputs[pairs[i]].aipp;
    g_autoptr(OmTensor) tensor = aipp ? apply_aipp(given, aipp, error) : om_tensor_ref(given);
    if (!tensor || !add_input(side, tensor, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean open_side(OmSide *side, const char *path, GError **error)
{
  side->inputs = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  side->source = om_source_new_from_file(path, error);
  if (!side->source && error && !strstr((*error)->message, path))
    g_prefix_error(error, "%s: ", path);
  return side->source && check_aipp_is_static(side->source, error);
}

static void note_shapes(OmSide *side)
{
  side->shapes = g_new0(OmShape, side->inputs->len + 1);
  for (guint i = 0; i < side->inputs->len; i++)
    side->shapes[i] = ((OmTensor *)side->inputs->pdata[i])->shape;
}

static gboolean feed(OmSide *first, OmSide *second, GPtrArray *inputs, GError **error)
{
  guint count = first->source->info->n_inputs;
  if (inputs && inputs->len != count)
    return om_fail(error, OM_ERROR_SETTINGS, "the models take %u inputs, not %u", count, inputs->len);
  for (guint i = 0; inputs && i < count; i++)
    if (!add_input(first, inputs->pdata[i], error))
      return FALSE;
  if ((!inputs && !make_inputs(first, second->source->info, error)) || !derive_inputs(second, first, error))
    return FALSE;
  note_shapes(first);
  note_shapes(second);
  return TRUE;
}

OmComparison *om_comparison_new(const char *reference, const char *other, GPtrArray *inputs, GError **error)
{
  g_autoptr(OmComparison) comparison = g_new0(OmComparison, 1);
  OmSide *a = &comparison->reference, *b = &comparison->other;
  if (!open_side(a, reference, error) || !open_side(b, other, error))
    return NULL;
  const OmModelInfo *first = a->source->info, *second = b->source->info;
  if (first->n_inputs != second->n_inputs || first->n_outputs != second->n_outputs) {
    om_fail(
        error, OM_ERROR_SETTINGS,
        "one model has %u inputs and %u outputs and the other %u and %u, so they are not the same network",
        first->n_inputs, first->n_outputs, second->n_inputs, second->n_outputs);
    return NULL;
  }
  gboolean other_leads = has_aipp(second) && !has_aipp(first);
  return feed(other_leads ? b : a, other_leads ? a : b, inputs, error) ? g_steal_pointer(&comparison) : NULL;
}

static void side_clear(OmSide *side)
{
  g_clear_pointer(&side->source, om_source_unref);
  g_clear_pointer(&side->inputs, g_ptr_array_unref);
  g_free(side->shapes);
}

void om_comparison_free(OmComparison *comparison)
{
  if (!comparison)
    return;
  side_clear(&comparison->reference);
  side_clear(&comparison->other);
  g_free(comparison);
}

static GPtrArray *run_side(const OmSide *side, const OmDeviceOptions *options, GError **error)
{
  g_autoptr(OmModel) model = om_model_load(side->source->path, options, NULL, NULL, error);
  GPtrArray *outputs =
      model ? om_model_run(model, (OmTensor **)side->inputs->pdata, side->inputs->len, NULL, error) : NULL;
  if (!outputs)
    g_prefix_error(error, "%s: ", side->source->path);
  return outputs;
}

static void difference_clear(gpointer difference)
{
  g_free(((OmDifference *)difference)->name);
}

GArray *om_comparison_run(OmComparison *comparison, const OmDeviceOptions *reference,
                          const OmDeviceOptions *other, GError **error)
{
  g_autoptr(GPtrArray) expected = run_side(&comparison->reference, reference, error);
  g_autoptr(GPtrArray) actual = expected ? run_side(&comparison->other, other, error) : NULL;
  if (!actual)
    return NULL;
  const OmTensorInfo *outputs = comparison->other.source->info->outputs;
  g_autofree guint *pairs =
      om_pair_tensors(outputs, comparison->reference.source->info->outputs, actual->len);
  g_autoptr(GArray) differences = g_array_new(FALSE, FALSE, sizeof(OmDifference));
  g_array_set_clear_func(differences, difference_clear);
  for (guint i = 0; i < actual->len; i++) {
    OmTensor *a = expected->pdata[pairs[i]], *b = actual->pdata[i];
    if (om_tensor_count(a) != om_tensor_count(b)) {
      g_autofree char *first = om_shape_to_string(&a->shape), *second = om_shape_to_string(&b->shape);
      om_fail(error, OM_ERROR_SETTINGS,
              "the output \"%s\" is %s in one model and %s in the other, so they are not "
              "the same network",
              outputs[i].name, first, second);
      return NULL;
    }
    if (is_complex(a) || is_complex(b)) {
      om_fail(error, OM_ERROR_UNSUPPORTED,
              "the output \"%s\" is complex, and only real numbers can be compared", outputs[i].name);
      return NULL;
    }
    OmDifference difference = om_tensor_difference(a, b);
    difference.name = g_strdup(outputs[i].name);
    g_array_append_val(differences, difference);
  }
  return g_steal_pointer(&differences);
}
