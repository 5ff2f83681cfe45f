#include "backend/cpu/ops/context.h"

#include "backend/cpu/pool.h"

#include <inttypes.h>
#include <string.h>

const char *om_kernel_op(const OmKernelContext *k)
{
  return k->node->op;
}

gconstpointer om_kernel_user_data(const OmKernelContext *k)
{
  return k->kernel->user_data;
}

guint om_kernel_n_inputs(const OmKernelContext *k)
{
  return k->node->n_inputs;
}

guint om_kernel_n_outputs(const OmKernelContext *k)
{
  return k->node->n_outputs;
}

const OmTensor *om_kernel_input(const OmKernelContext *k, guint index)
{
  return index < k->node->n_inputs ? k->inputs[index] : NULL;
}

gboolean om_kernel_is_running(const OmKernelContext *k)
{
  return k->running && !k->error;
}

gboolean om_kernel_require(OmKernelContext *k, gboolean condition, const char *format, ...)
{
  if (!condition && !k->error) {
    va_list args;
    va_start(args, format);
    k->error = g_error_new_valist(OM_ERROR, OM_ERROR_INVALID, format, args);
    va_end(args);
  }
  return !k->error;
}

gboolean om_kernel_limit(OmKernelContext *k, gboolean condition, const char *what, int most, const char *unit)
{
  if (!condition && !k->error)
    om_fail(&k->error, OM_ERROR_LIMIT, "%s is past the limit of %d %s", what, most, unit);
  return !k->error;
}

void om_kernel_refuse(OmKernelContext *k, const char *what)
{
  if (!k->error)
    om_fail(&k->error, OM_ERROR_UNSUPPORTED, "%s is not supported", what);
}

int64_t om_shape_count_filled(const OmShape *shape)
{
  OmShape filled = *shape;
  for (int i = 0; i < filled.rank; i++)
    filled.dims[i] = MAX(filled.dims[i], 1);
  return om_shape_count(&filled);
}

gboolean om_shape_check(OmType type, const OmShape *shape, GError **error)
{
  if (shape->rank > OM_MAX_RANK)
    return om_fail(error, OM_ERROR_LIMIT, "a tensor is past the limit of %d dimensions", OM_MAX_RANK);
  size_t size;
  if (!om_tensor_measure(type, shape, &size, error))
    return FALSE;
  return size || om_tensor_measure(type, OM_SHAPE(om_shape_count_filled(shape)), &size, error);
}

OmTensor *om_kernel_output(OmKernelContext *k, guint index, const OmShape *shape)
{
  if (k->error || index >= k->node->n_outputs)
    return NULL;
  OmKernelOutput *output = &k->outputs[index];
  if (output->tensor) {
    if (!om_kernel_require_fit(k, om_shape_equal(shape, &output->tensor->shape), shape,
                               &output->tensor->shape))
      return NULL;
  } else if (!om_shape_check(output->type, shape, &k->error)) {
    return NULL;
  } else if (k->running) {
    const size_t size = om_shape_count(shape) * om_type_size(output->type);
    if (!om_workspace_count(k->workspace, &output->pooled, size, &k->error))
      return NULL;
    if (!output->pool)
      output->pool = om_tensor_pool_new();
    output->tensor = om_tensor_pool_acquire(output->pool, output->type, shape, &k->error);
  }
  output->shape = *shape;
  return om_shape_count(shape) ? output->tensor : NULL;
}

const OmAttribute *om_kernel_attribute(const OmKernelContext *k, const char *name)
{
  return om_node_attribute(k->node, name);
}

static const OmAttribute *attribute_of_kind(OmKernelContext *k, const char *name, OmAttributeKind kind,
                                            const char *kind_name)
{
  const OmAttribute *attribute = om_node_attribute(k->node, name);
  return attribute && REQUIRE(attribute->kind == kind, "%s must be %s", name, kind_name) ? attribute : NULL;
}

int64_t om_kernel_int(OmKernelContext *k, const char *name, int64_t otherwise)
{
  const OmAttribute *attribute = attribute_of_kind(k, name, OM_ATTRIBUTE_INT, "an integer");
  return attribute ? attribute->ints[0] : otherwise;
}

float om_kernel_float(OmKernelContext *k, const char *name, float otherwise)
{
  const OmAttribute *attribute = attribute_of_kind(k, name, OM_ATTRIBUTE_FLOAT, "a float");
  return attribute ? attribute->floats[0] : otherwise;
}

const char *om_kernel_string(OmKernelContext *k, const char *name, const char *otherwise)
{
  const OmAttribute *attribute = attribute_of_kind(k, name, OM_ATTRIBUTE_STRING, "a string");
  return attribute ? attribute->strings[0] : otherwise;
}

int om_kernel_ints(OmKernelContext *k, const char *name, int64_t *values, int most)
{
  const OmAttribute *attribute = attribute_of_kind(k, name, OM_ATTRIBUTE_INTS, "a list of integers");
  if (!attribute || !REQUIRE(attribute->count <= (size_t)most, "%s has more than %d values", name, most))
    return 0;
  for (size_t i = 0; i < attribute->count; i++)
    values[i] = attribute->ints[i];
  return (int)attribute->count;
}

int om_kernel_choice(OmKernelContext *k, const char *name, const char *choices)
{
  const char *value = om_kernel_string(k, name, NULL), *choice = choices;
  for (int i = 0; value && *choice; i++) {
    size_t length = strcspn(choice, " ");
    if (length == strlen(value) && memcmp(choice, value, length) == 0)
      return i;
    choice += length + (choice[length] == ' ');
  }
  REQUIRE(!value, "%s is \"%s\" but must be one of: %s", name, value ? value : "", choices);
  return 0;
}

void *om_kernel_workspace(OmKernelContext *k, size_t count, size_t element_size)
{
  return om_kernel_is_running(k)
             ? om_workspace_get_block(k->workspace, k->blocks_used++, count, element_size, &k->error)
             : NULL;
}

typedef struct {
  size_t count, parts;
  OmKernelRangeFunc func;
  gpointer user_data;
} Ranges;

static void run_range(size_t part, gpointer data)
{
  const Ranges *ranges = data;
  ranges->func(ranges->count * part / ranges->parts, ranges->count * (part + 1) / ranges->parts,
               ranges->user_data);
}

void om_kernel_parallel_for(size_t count, size_t cost, OmKernelRangeFunc func, gpointer user_data)
{
  /* Less than this takes longer to hand over than to do. */
  const double elements_a_part = 32768;
  size_t parts = (size_t)MIN((double)count, (double)count * (double)cost / elements_a_part);
  size_t width = parts > 1 ? om_parallel_width() : 1;
  if (width > 1) {
    parts = MIN(parts, 4 * width);
    om_parallel_for(parts, run_range, &(Ranges){count, parts, func, user_data});
  } else if (count) {
    func(0, count, user_data);
  }
}

gboolean om_kernel_knows(const OmKernelContext *k, guint first, guint end)
{
  for (guint i = first; i < end; i++)
    if (IN(i) && !IN(i)->data && om_tensor_count(IN(i)))
      return FALSE;
  return !k->error;
}

gboolean om_kernel_require_rank(OmKernelContext *k, guint input, int least, int most)
{
  int rank = IN(input) ? IN(input)->shape.rank : least;
  return REQUIRE(rank >= least, "input %u has %d dimensions but needs %d", input, rank, least) &&
         REQUIRE(rank <= most, "input %u has %d dimensions but may have only %d", input, rank, most);
}

gboolean om_kernel_require_fit(OmKernelContext *k, gboolean condition, const OmShape *a, const OmShape *b)
{
  if (condition || k->error)
    return !k->error;
  g_autofree char *first = om_shape_to_string(a), *second = om_shape_to_string(b);
  return REQUIRE(FALSE, "the shapes %s and %s do not fit together", first, second);
}

int om_kernel_axis(OmKernelContext *k, int64_t axis, int rank)
{
  if (!REQUIRE(axis >= -rank && axis < rank, "there is no axis %" PRId64 " among %d", axis, rank))
    return 0;
  return (int)(axis < 0 ? axis + rank : axis);
}

guint om_kernel_axes(OmKernelContext *k, int64_t *axes, int count, int rank)
{
  guint set = 0;
  for (int i = 0; i < count; i++) {
    axes[i] = om_kernel_axis(k, axes[i], rank);
    REQUIRE(!(set >> axes[i] & 1), "axis %" PRId64 " is named twice", axes[i]);
    set |= 1u << axes[i];
  }
  return set;
}

int om_kernel_input_ints(OmKernelContext *k, guint input, int64_t *values, int most)
{
  int64_t count = IN(input) ? om_shape_count(&IN(input)->shape) : 0;
  if (!REQUIRE(count <= most, "input %u has %" PRId64 " values, past the limit of %d", input, count, most))
    return 0;
  for (int i = 0; i < count; i++)
    values[i] = om_index_at(IN(input), i);
  return (int)count;
}

void om_kernel_scalar(OmKernelContext *k, guint input, OmType type, void *value)
{
  const OmTensor *tensor = IN(input);
  size_t count = tensor ? om_tensor_count(tensor) : 0;
  if (count && REQUIRE(count == 1, "input %u must be a single value", input) && tensor->data)
    om_type_convert(value, type, tensor->data, tensor->type, 1);
}

OmType om_kernel_type(OmKernelContext *k, const char *name, OmType otherwise)
{
  int64_t number = om_kernel_int(k, name, 0);
  if (number >= 0 && number <= OM_TYPE_BFLOAT16)
    return number ? (OmType)number : otherwise;
  om_kernel_refuse(k, "a type of fewer than 8 bits, or an 8-bit float,");
  return otherwise;
}

OmTensor om_kernel_scratch(OmKernelContext *k, OmType type, const OmShape *shape)
{
  if (k->error || !om_shape_check(type, shape, &k->error))
    return (OmTensor){type};
  return (OmTensor){type, *shape, om_kernel_workspace(k, om_shape_count(shape), om_type_size(type))};
}

const void *om_kernel_convert(OmKernelContext *k, const OmTensor *tensor, OmType type)
{
  if (tensor->type == type)
    return om_kernel_is_running(k) ? tensor->data : NULL;
  void *data = om_kernel_workspace(k, om_tensor_count(tensor), om_type_size(type));
  if (data)
    om_type_convert(data, type, tensor->data, tensor->type, om_tensor_count(tensor));
  return data;
}

gboolean om_kernel_broadcast(OmKernelContext *k, OmShape *shape, const OmShape *other)
{
  OmShape result = {MAX(shape->rank, other->rank)};
  for (int i = 1; i <= result.rank; i++) {
    int64_t a = i <= shape->rank ? shape->dims[shape->rank - i] : 1;
    int64_t b = i <= other->rank ? other->dims[other->rank - i] : 1;
    if (!om_kernel_require_fit(k, a == b || a == 1 || b == 1, shape, other))
      return FALSE;
    result.dims[result.rank - i] = a == 1 ? b : a;
  }
  *shape = result;
  return !k->error;
}

gboolean om_kernel_require_broadcast(OmKernelContext *k, const OmShape *from, const OmShape *to)
{
  OmShape both = *to;
  return om_kernel_broadcast(k, &both, from) && om_kernel_require_fit(k, om_shape_equal(&both, to), from, to);
}
