#include "builder/ports.h"

#include "format/aipp.h"

/* Whether @shape has every dimension that @declared knows. */
static gboolean refines(const OmShape *shape, const OmShape *declared)
{
  for (int d = 0; shape->rank == declared->rank && d < shape->rank; d++)
    if (declared->dims[d] >= 0 && declared->dims[d] != shape->dims[d])
      return FALSE;
  return declared->rank < 0 || shape->rank == declared->rank;
}

static gboolean refuse_input(const OmInputPlan *input, const char *fault, GError **error)
{
  g_autofree char *shape = om_shape_to_string(&input->shape);
  return om_fail(error, OM_ERROR_SETTINGS, "input %s has the shape %s, %s", input->value->name, shape, fault);
}

static gboolean plan_static_aipp(OmInputPlan *input, int width, int height, GError **error)
{
  OmAipp *aipp = input->aipp;
  if (!om_type_is_float(input->value->type) && input->value->type != OM_TYPE_UINT8)
    return om_fail(error, OM_ERROR_UNSUPPORTED, "input %s is %s, but AIPP gives floats or uint8",
                   input->value->name, om_type_name(input->value->type));
  /* A size of zero stands for whatever the padding leaves of the network's own. */
  int inner_width =
      (int)MAX(width - (aipp->pad ? (int64_t)MAX(aipp->pad_left, 0) + MAX(aipp->pad_right, 0) : 0), 1);
  int inner_height =
      (int)MAX(height - (aipp->pad ? (int64_t)MAX(aipp->pad_top, 0) + MAX(aipp->pad_bottom, 0) : 0), 1);
  aipp->source_width = aipp->source_width ?: inner_width;
  aipp->source_height = aipp->source_height ?: inner_height;
  if (aipp->crop) {
    aipp->crop_width = aipp->crop_width ?: inner_width;
    aipp->crop_height = aipp->crop_height ?: inner_height;
  }
  int made_width, made_height;
  if (!om_aipp_measure(aipp, &made_width, &made_height, error))
    return FALSE;
  if (made_width != width || made_height != height)
    return om_fail(
        error, OM_ERROR_SETTINGS,
        "AIPP makes a picture of %dx%d, but input %s takes %dx%d; set its source size, crop or padding "
        "to match",
        made_width, made_height, input->value->name, width, height);
  return TRUE;
}

static gboolean plan_aipp(OmInputPlan *input, GError **error)
{
  const int64_t *dims = input->shape.dims;
  const OmAipp *aipp = input->aipp;
  int channels = !aipp->dynamic ? om_aipp_channels(aipp) : dims[1] == 3 || dims[3] == 3 ? 3 : 1;
  if (input->shape.rank != 4 || (dims[1] != channels && dims[3] != channels))
    return refuse_input(input,
                        channels == 1 ? "but this AIPP makes grey pictures"
                                      : "but this AIPP makes pictures of 3 channels",
                        error);
  gboolean planar = dims[1] == channels;
  input->aipp_layout = planar ? "NCHW" : "NHWC";
  int64_t height = dims[planar ? 2 : 1], width = dims[planar ? 3 : 2];
  if (MIN(width, height) < 1)
    return refuse_input(input, "but AIPP needs a fixed height and width; set the input size", error);
  if (MAX(width, height) > OM_MAX_AIPP_SIDE)
    return refuse_input(input, "but AIPP makes no side above " G_STRINGIFY(OM_MAX_AIPP_SIDE), error);
  if (!aipp->dynamic)
    return plan_static_aipp(input, (int)width, (int)height, error);
  return (aipp->max_source_size > 0 && aipp->max_source_size <= OM_MAX_TENSOR_BYTES) ||
         om_fail(error, OM_ERROR_SETTINGS,
                 "dynamic AIPP needs max_src_image_size, the bytes of the largest picture");
}

static gboolean check_range(const OmInputPlan *input, GError **error)
{
  gboolean sound =
      input->shape.rank > 0 && refines(input->min, &input->shape) && refines(input->max, &input->shape);
  for (int d = 0; sound && d < input->shape.rank; d++)
    sound =
        input->min->dims[d] >= 0 && (input->max->dims[d] < 0 || input->min->dims[d] <= input->max->dims[d]);
  return sound || refuse_input(input, "which its range does not fit", error);
}

static gboolean plan_input(OmInputPlan *input, const OmBuilder *builder, guint index, OmArena *arena,
                           GError **error)
{
  OmInputSettings settings = om_builder_get_input(builder, index);
  const OmValue *value = builder->graph->inputs->pdata[index];
  *input = (OmInputPlan){value, value->shape, settings.min, settings.max};
  if (settings.shape && !refines(settings.shape, &value->shape))
    return refuse_input(input, "and only its unknown dimensions can be set", error);
  input->shape = settings.shape ? *settings.shape : value->shape;
  if (input->min && !check_range(input, error))
    return FALSE;
  input->aipp = settings.aipp ? om_arena_copy(arena, settings.aipp, sizeof(OmAipp)) : NULL;
  return !input->aipp || plan_aipp(input, error);
}

static gboolean check_gears(const OmBuilder *builder, GError **error)
{
  guint length = builder->gear_length;
  if (!om_check_gear_counts(builder->n_gears, length, error))
    return FALSE;
  if (builder->gear_kind != OM_GEARS_DIMS && length != (builder->gear_kind == OM_GEARS_BATCH ? 1 : 2))
    return om_fail(error, OM_ERROR_SETTINGS, "a batch gear has one value and an image-size gear two, not %u",
                   length);
  for (guint i = 0; i < builder->n_gears * length; i++)
    if (!om_check_gear_value(builder->gear_kind, builder->gears[i], error))
      return FALSE;
  for (guint i = 0; i < builder->n_gears; i++)
    for (guint k = 0; k < i; k++)
      if (memcmp(builder->gears + i * length, builder->gears + k * length, length * sizeof(int64_t)) == 0)
        return om_fail(error, OM_ERROR_SETTINGS, "gears %u and %u are the same; leave one out", k + 1, i + 1);
  return TRUE;
}

/* Leaves the batch, and nothing else, unknown in each input that has one. @by_rows is set if it was fixed
 * at 1. */
static gboolean open_batch(OmPortPlan *plan, gboolean *by_rows, GError **error)
{
  *by_rows = TRUE;
  for (guint i = 0; i < plan->n_inputs; i++) {
    OmShape rest = plan->inputs[i].shape;
    *by_rows &= rest.rank < 1 || rest.dims[0] >= 0;
    rest.dims[0] = 1;
    if (om_shape_count(&rest) < 0)
      return refuse_input(&plan->inputs[i], "but batch gears need all else fixed; set the input size", error);
  }
  for (guint i = 0; *by_rows && i < plan->n_inputs; i++)
    if (plan->inputs[i].shape.rank > 0 && plan->inputs[i].shape.dims[0] == 1)
      plan->inputs[i].shape.dims[0] = OM_UNKNOWN;
  return TRUE;
}

static gboolean plan_outputs(OmVariant *variant, const OmBuilder *builder, guint gear, int64_t batch,
                             gboolean by_rows, GError **error)
{
  for (guint i = 0; i < builder->graph->outputs->len; i++) {
    const OmValue *value = builder->graph->outputs->pdata[i];
    const OmShape *stated = om_builder_get_gear_output(builder, gear, i);
    OmShape *shape = &variant->outputs[i];
    *shape = stated ? *stated : value->shape;
    if (!stated && batch && shape->rank > 0 && (by_rows ? shape->dims[0] == 1 : shape->dims[0] < 0))
      shape->dims[0] = batch;
    else if (by_rows && gear < builder->n_gears && (!stated || shape->rank < 1 || shape->dims[0] != batch))
      return om_fail(
          error, OM_ERROR_UNSUPPORTED,
          "output %s does not start with the batch dimension, so the model cannot have batch gears; "
          "without them it is batched all the same",
          value->name);
  }
  return TRUE;
}

static gboolean plan_variant(OmPortPlan *plan, const OmBuilder *builder, guint gear, gboolean by_rows,
                             OmArena *arena, GError **error)
{
  const int64_t *values =
      gear < builder->n_gears ? builder->gears + gear * builder->gear_length : (int64_t[]){1};
  OmVariant *variant = &plan->variants[gear];
  *variant = (OmVariant){by_rows ? values[0] : 1, om_arena_alloc(arena, plan->n_inputs * sizeof(OmShape)),
                         om_arena_alloc(arena, plan->n_outputs * sizeof(OmShape))};
  for (guint i = 0; i < plan->n_inputs; i++)
    variant->inputs[i] = plan->inputs[i].shape;
  if (builder->n_gears &&
      !om_gear_fill(builder->gear_kind, values, builder->gear_length, variant->inputs, plan->n_inputs))
    return om_fail(error, OM_ERROR_SETTINGS,
                   builder->gear_kind == OM_GEARS_BATCH
                       ? "batch gears need an input whose first dimension is 1 or unknown"
                       : "a gear must have one value for each unknown dimension of the inputs");
  return plan_outputs(variant, builder, gear, builder->gear_kind == OM_GEARS_BATCH ? values[0] : 0, by_rows,
                      error);
}

static gboolean lacks_single_row(const OmBuilder *builder)
{
  for (guint i = 0; i < builder->n_gears; i++)
    if (builder->gears[i] == 1)
      return FALSE;
  return builder->gear_kind == OM_GEARS_BATCH && !builder->vendor_operators;
}

gboolean om_plan_ports(OmPortPlan *plan, const OmBuilder *builder, OmArena *arena, GError **error)
{
  *plan = (OmPortPlan){builder->graph->inputs->len, builder->graph->outputs->len};
  if (!plan->n_outputs)
    return om_fail(error, OM_ERROR_INVALID, "the graph has no outputs");
  if (!om_check_port_counts(plan->n_inputs, plan->n_outputs, error))
    return FALSE;
  plan->inputs = om_arena_alloc(arena, plan->n_inputs * sizeof *plan->inputs);
  guint n_settings = 0;
  for (guint i = 0; i < plan->n_inputs; i++) {
    if (!plan_input(&plan->inputs[i], builder, i, arena, error))
      return FALSE;
    n_settings += g_hash_table_contains(builder->inputs, GUINT_TO_POINTER(i));
  }
  if (n_settings != g_hash_table_size(builder->inputs))
    return om_fail(error, OM_ERROR_SETTINGS, "a setting is for an input past the model's %u", plan->n_inputs);

  gboolean by_rows = FALSE;
  if (builder->gear_kind != OM_GEARS_NONE && !check_gears(builder, error))
    return FALSE;
  if (builder->gear_kind == OM_GEARS_BATCH && !open_batch(plan, &by_rows, error))
    return FALSE;
  plan->n_variants = MAX(builder->n_gears, 1) + lacks_single_row(builder);
  plan->variants = om_arena_alloc(arena, plan->n_variants * sizeof *plan->variants);
  for (guint i = 0; i < plan->n_variants; i++)
    if (!plan_variant(plan, builder, i, by_rows, arena, error))
      return FALSE;
  return TRUE;
}
