/* Reads constants and filters, in the shape and order that their reader needs. */
#include "import/lift/lifter.h"

static OmValue *load(Op *op, const Port *port, const Om__TensorDesc *desc, const OmShape *shape,
                     int64_t groups)
{
  Lifter *lifter = op->lifter;
  GError *error = NULL;
  const Om__TensorDesc *own;
  g_autoptr(GBytes) bytes = om_file_read_constant(lifter->file, port->model, port->constant, &own, &error);
  if (bytes && !lift_spend_weights(op, g_bytes_get_size(bytes)))
    return NULL;
  g_autoptr(OmTensor) stored =
      bytes ? lift_layout_unpack(bytes, om_desc_type(own), desc, shape, groups, &error) : NULL;
  g_autoptr(OmTensor) tensor = stored ? om_tensor_convert(stored, lift_widen(stored->type), &error) : NULL;
  lift_take_error(op, error);
  if (!tensor)
    return NULL;
  OmValue *value = om_graph_add_constant(lifter->graph, lift_name(op, port->constant->name), tensor);
  lift_check_graph(op);
  return value;
}

/* A blocked constant was packed for its reader, so the reader's descriptor is the one that explains it. */
static const Om__TensorDesc *explaining_desc(const Port *port)
{
  gboolean by_reader =
      port->to && (!port->from || (!lift_layout_is_plain(port->from) && !lift_layout_is_plain(port->to)));
  return by_reader ? port->to : port->from;
}

static Operand read_as(Op *op, const Port *port, const OmShape *shape, int64_t groups)
{
  const Om__TensorDesc *desc = explaining_desc(port);
  if (!desc)
    lift_fail(op, OM_ERROR_INVALID, "the constant \"%s\" has no descriptor", port->constant->name);
  if (op->lifter->error || !lift_check_shape(op, shape))
    return (Operand){0};
  g_autofree char *dims = om_shape_to_string(shape);
  g_autofree char *key = g_strdup_printf("%p %s %s %s %" G_GINT64_FORMAT, (void *)port->constant, dims,
                                         om_desc_format(desc), om_desc_origin_format(desc), groups);
  OmValue *value = g_hash_table_lookup(op->lifter->constants, key);
  if (!value && (value = load(op, port, desc, shape, groups)))
    g_hash_table_insert(op->lifter->constants, g_steal_pointer(&key), value);
  return value ? (Operand){value, *shape, value->constant->type} : (Operand){0};
}

Operand lift_constant(Op *op, const Port *port, int64_t groups)
{
  const Om__TensorDesc *desc = explaining_desc(port);
  OmShape shape = lift_origin_shape(op, desc), wanted = lift_origin_shape(op, port->to), stored;
  if (!desc || !lift_layout_is_plain(desc) || !om_desc_shape(desc, &stored, NULL))
    return read_as(op, port, &shape, groups);
  if (port->to && shape.rank == 4 && !om_shape_equal(&stored, &shape) && stored.rank == 4) {
    Operand x = read_as(op, port, &stored, 1);
    if (g_str_equal(om_desc_format(desc), "NHWC") && lift_desc_is(port->to, "NCHW"))
      x = lift_to_nchw(op, x);
    else if (g_str_equal(om_desc_format(desc), "NCHW") && lift_desc_is(port->to, "NHWC"))
      x = lift_to_nhwc(op, x);
    else if (!g_str_equal(om_desc_format(desc), om_desc_origin_format(port->to)))
      lift_fail(op, OM_ERROR_UNSUPPORTED, "a constant in %s order is stored as %s",
                om_desc_origin_format(port->to), om_desc_format(desc));
    return lift_reshape(op, x, &wanted);
  }
  return read_as(op, port, om_shape_count(&wanted) == om_shape_count(&stored) ? &wanted : &stored, 1);
}

/* Where (n, c, h, w) are among the axes of a filter. */
static const int64_t *filter_axes(const Om__TensorDesc *desc)
{
  static const int64_t hwcn[] = {3, 2, 0, 1}, nhwc[] = {0, 3, 1, 2}, nchw[] = {0, 1, 2, 3};
  return lift_desc_is(desc, "HWCN") ? hwcn : lift_desc_is(desc, "NHWC") ? nhwc : nchw;
}

static Operand reorder(Op *op, Operand filter, const int64_t axes[4])
{
  if (!lift_expect_rank(op, &filter, 4))
    return (Operand){0};
  const int64_t *dims = filter.shape.dims;
  if (om_shape_count(&filter.shape) < 1)
    lift_fail(op, OM_ERROR_UNSUPPORTED, "the size of its filter is not fixed");
  return (Operand){lift_transpose(op, lift_plain(op, filter), axes, 4),
                   *OM_SHAPE(dims[axes[0]], dims[axes[1]], dims[axes[2]], dims[axes[3]]), filter.type};
}

Operand lift_filter(Op *op, guint index, int64_t channels)
{
  if (!lift_has_input(op, index))
    return lift_input(op, index);
  const Port *port = &op->inputs[index];
  const int64_t *axes = filter_axes(port->to);
  int64_t groups = channels / MAX(lift_origin_shape(op, port->to).dims[axes[1]], 1);
  return reorder(op, port->constant ? lift_constant(op, port, MAX(groups, 1)) : lift_input(op, index), axes);
}

Operand lift_depthwise_filter(Op *op, guint index, int64_t channels)
{
  if (!lift_has_input(op, index))
    return lift_input(op, index);
  const Port *port = &op->inputs[index];
  const int64_t *axes = filter_axes(port->to);
  OmShape shape = lift_origin_shape(op, port->to);
  if (shape.rank != 4 || shape.dims[axes[1]] == 1)
    return lift_filter(op, index, channels);
  OmShape grouped = shape;
  grouped.dims[axes[0]] *= shape.dims[axes[1]];
  grouped.dims[axes[1]] = 1;
  if (port->constant && g_str_equal(om_desc_format(port->to), "FRACTAL_Z"))
    return reorder(op, read_as(op, port, &grouped, channels), axes);
  Operand by_channel = reorder(op, lift_input(op, index), (int64_t[]){axes[1], axes[0], axes[2], axes[3]});
  return lift_reshape(op, by_channel,
                      OM_SHAPE(grouped.dims[axes[0]], 1, shape.dims[axes[2]], shape.dims[axes[3]]));
}
