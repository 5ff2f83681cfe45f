/* What keeps the time and memory that a file can ask of the lifter in proportion to its size. */
#include "import/lift/lifter.h"

#include <string.h>

#define MAX_VALUES 250000
#define MAX_ATTRIBUTES 1024
#define MAX_NAME_BYTES (64 << 20)
#define MAX_EFFORT (1 << 30)
#define FREE_WEIGHT_BYTES (128 << 20)
#define WEIGHT_FACTOR 8

static size_t most_attributes(Om__TensorDesc *const *descs, size_t count)
{
  size_t most = 0;
  for (size_t i = 0; i < count; i++)
    most = MAX(most, descs[i]->n_attr);
  return most;
}

/* Each reader of a result searches its descriptor's attributes again. */
void lift_check_attributes(Op *op)
{
  const Om__OpDef *def = op->def;
  const Om__TensorDef *value = om_attr_get_tensor(OM_ATTR(def, "value"));
  if (def->n_attr > MAX_ATTRIBUTES || most_attributes(def->input_desc, def->n_input_desc) > MAX_ATTRIBUTES ||
      most_attributes(def->output_desc, def->n_output_desc) > MAX_ATTRIBUTES ||
      (value && value->desc && value->desc->n_attr > MAX_ATTRIBUTES))
    lift_fail(op, OM_ERROR_LIMIT, "it or one of its tensors is past the limit of %d attributes",
              MAX_ATTRIBUTES);
}

gboolean lift_check_ports(Op *op, guint most)
{
  if (MAX(op->n_inputs, op->n_outputs) > most)
    lift_fail(op, OM_ERROR_LIMIT, "it is past the limit of %u inputs or outputs", most);
  return !op->lifter->error;
}

gboolean lift_check_shape(Op *op, const OmShape *shape)
{
  int64_t count = 1;
  for (int i = 0; i < shape->rank; i++) {
    if (shape->dims[i] < OM_UNKNOWN) {
      lift_fail(op, OM_ERROR_INVALID, "a tensor has a negative side");
      return FALSE;
    }
    if (__builtin_mul_overflow(count, MAX(shape->dims[i], 1), &count) || count > OM_MAX_TENSOR_BYTES) {
      lift_fail(op, OM_ERROR_LIMIT, "a tensor has more than %" G_GINT64_FORMAT " elements",
                OM_MAX_TENSOR_BYTES);
      return FALSE;
    }
  }
  return TRUE;
}

void lift_check_graph(Op *op)
{
  if (op->lifter->graph->values->len > MAX_VALUES)
    lift_fail(op, OM_ERROR_LIMIT, "the lifted model is past the limit of %d nodes and weights", MAX_VALUES);
}

const char *lift_name(Op *op, const char *name)
{
  Lifter *lifter = op->lifter;
  if (!lifter->error && (lifter->name_bytes += strlen(name)) > MAX_NAME_BYTES)
    lift_fail(op, OM_ERROR_LIMIT, "the names in the lifted model are past the limit of %d MiB",
              MAX_NAME_BYTES >> 20);
  return lifter->error ? "" : name;
}

gboolean lift_spend_effort(Op *op, int64_t effort)
{
  if ((op->lifter->effort += effort) > MAX_EFFORT)
    lift_fail(op, OM_ERROR_LIMIT,
              "the model has too many large or ambiguous fused operators to take apart, past the limit of %d "
              "MiB of machine code searched",
              MAX_EFFORT >> 20);
  return !op->lifter->error;
}

int64_t lift_weight_allowance(const OmFile *file)
{
  /* A file that is missing is reported by the constant that needs it. */
  g_autoptr(GPtrArray) external = om_file_read_external(file, NULL);
  int64_t size = g_bytes_get_size(file->bytes);
  for (guint i = 0; external && i < external->len; i++)
    size += g_bytes_get_size(external->pdata[i]);
  return FREE_WEIGHT_BYTES + WEIGHT_FACTOR * size;
}

/* Constants can share their bytes, and each can be read in many shapes. */
gboolean lift_spend_weights(Op *op, size_t size)
{
  if ((op->lifter->weight_allowance -= (int64_t)size) < 0)
    lift_fail(op, OM_ERROR_LIMIT,
              "the weights to unpack are past the limit of %d MiB plus %d times the size of the model",
              FREE_WEIGHT_BYTES >> 20, WEIGHT_FACTOR);
  return !op->lifter->error;
}
