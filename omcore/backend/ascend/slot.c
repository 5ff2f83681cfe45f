#include "slot.h"

#include "aipp.h"

#include <string.h>

/* A transfer has a fixed cost of about 80 us, so small rows come down together and are copied apart. Larger
 * ones go straight to their tensors. */
#define MAX_GATHERED_ROW (64 << 10)

OmNpuSlot *om_npu_slot_new(const OmNpuPlan *plan, gboolean shared_memory)
{
  OmNpuSlot *slot = g_new0(OmNpuSlot, 1);
  slot->plan = plan;
  slot->link.data = slot->busy_link.data = slot;
  slot->shared_memory = shared_memory;
  slot->inputs = g_new0(OmNpuBuffer, plan->ports->n_buffers);
  slot->outputs = g_new0(OmNpuBuffer, plan->ports->n_outputs);
  slot->results = g_new0(OmTensor *, (size_t)om_npu_plan_capacity(plan) * plan->ports->n_outputs);
  return slot;
}

void om_npu_slot_free(OmNpuSlot *slot)
{
  g_free(slot->inputs);
  g_free(slot->outputs);
  g_free(slot->results);
  g_free(slot);
}

static gboolean buffer_allocate(OmNpuBuffer *buffer, GError **error)
{
  return ACL(error, aclrtMalloc, &buffer->memory, MAX(buffer->size, 1), ACL_HUGE_PAGES_FIRST);
}

static gboolean buffer_attach(OmNpuBuffer *buffer, AclDataset *dataset, GError **error)
{
  return ACL_NEW(error, buffer->buffer, aclCreateDataBuffer, buffer->memory, buffer->size) &&
         ACL(error, aclmdlAddDatasetBuffer, dataset, buffer->buffer);
}

static gboolean allocate_inputs(OmNpuSlot *slot, GError **error)
{
  const OmNpuPlan *plan = slot->plan;
  const OmNpuPorts *ports = plan->ports;
  /* With gears the library checks no sizes, so nothing less than the largest is safe. */
  for (guint i = 0; i < ports->n_buffers; i++)
    slot->inputs[i].size = ports->buffer_sizes[i];
  for (guint i = 0; ports->dynamic && i < ports->n_inputs; i++)
    if (&ports->inputs[i] != plan->aipp_port)
      slot->inputs[ports->inputs[i].index].size = plan->row_sizes[i] * om_npu_plan_capacity(plan);

  if (!ACL_NEW(error, slot->input_set, aclmdlCreateDataset))
    return FALSE;
  for (guint i = 0; i < ports->n_buffers; i++) {
    OmNpuBuffer *input = &slot->inputs[i];
    /* The rows that pad a batch are computed too, and garbage there could be a wild index. */
    if (!buffer_allocate(input, error) || !buffer_attach(input, slot->input_set, error) ||
        (input->size && !ACL(error, aclrtMemset, input->memory, input->size, 0, input->size)))
      return FALSE;
  }
  return TRUE;
}

static gboolean allocate_outputs(OmNpuSlot *slot, GError **error)
{
  const OmNpuPorts *ports = slot->plan->ports;
  size_t capacity = om_npu_plan_capacity(slot->plan);
  for (guint i = 0; i < ports->n_outputs; i++)
    slot->outputs[ports->outputs[i].index].size = ports->outputs[i].size;
  if (!ACL_NEW(error, slot->output_set, aclmdlCreateDataset))
    return FALSE;
  for (guint i = 0; i < ports->n_outputs; i++) {
    OmNpuBuffer *output = &slot->outputs[i];
    gboolean bounded = output->size || !ports->dynamic;
    if ((bounded && !buffer_allocate(output, error)) || !buffer_attach(output, slot->output_set, error))
      return FALSE;
    if (!slot->shared_memory && capacity > 1)
      slot->landing_size =
          MAX(slot->landing_size, MIN(bounded ? output->size : G_MAXSIZE, capacity * MAX_GATHERED_ROW));
  }
  return !slot->landing_size || ACL(error, aclrtMallocHost, &slot->landing, slot->landing_size);
}

gboolean om_npu_slot_allocate(OmNpuSlot *slot, GError **error)
{
  return allocate_inputs(slot, error) && allocate_outputs(slot, error);
}

/* Frees what the library allocated for the last run, which it would otherwise take for a buffer of ours. */
static gboolean reset_unbounded_outputs(OmNpuSlot *slot, GError **error)
{
  for (guint i = 0; i < slot->plan->ports->n_outputs; i++) {
    OmNpuBuffer *output = &slot->outputs[i];
    void *memory = output->buffer && !output->memory ? om_acl.aclGetDataBufferAddr(output->buffer) : NULL;
    if (memory && !ACL(error, aclUpdateDataBuffer, output->buffer, NULL, 0))
      return FALSE;
    ACL_CLEAR(memory, aclrtFree);
  }
  return TRUE;
}

static void release_buffers(OmNpuBuffer *buffers, guint count)
{
  for (guint i = 0; i < count; i++) {
    if (buffers[i].buffer && !buffers[i].memory)
      buffers[i].memory = om_acl.aclGetDataBufferAddr(buffers[i].buffer);
    ACL_CLEAR(buffers[i].buffer, aclDestroyDataBuffer);
    ACL_CLEAR(buffers[i].memory, aclrtFree);
  }
}

void om_npu_slot_release(OmNpuSlot *slot)
{
  ACL_CLEAR(slot->input_set, aclmdlDestroyDataset);
  ACL_CLEAR(slot->output_set, aclmdlDestroyDataset);
  release_buffers(slot->inputs, slot->plan->ports->n_buffers);
  release_buffers(slot->outputs, slot->plan->ports->n_outputs);
  ACL_CLEAR(slot->landing, aclrtFreeHost);
}

static gboolean transfer(const OmNpuSlot *slot, void *to, const void *from, size_t size, int direction,
                         GError **error)
{
  if (size && slot->shared_memory)
    memcpy(to, from, size);
  return !size || slot->shared_memory || ACL(error, aclrtMemcpy, to, size, from, size, direction);
}

gboolean om_npu_slot_upload(OmNpuSlot *slot, GError **error)
{
  const OmNpuPlan *plan = slot->plan;
  for (guint i = 0; i < plan->ports->n_inputs; i++)
    if (!transfer(slot, slot->inputs[plan->ports->inputs[i].index].memory, slot->staged[i],
                  plan->row_sizes[i] * slot->n_rows, ACL_HOST_TO_DEVICE, error))
      return FALSE;
  return TRUE;
}

static gboolean state_shapes(OmNpuSlot *slot, GError **error)
{
  for (guint i = 0; i < slot->plan->ports->n_inputs; i++) {
    const OmNpuPort *port = &slot->plan->ports->inputs[i];
    OmShape shape = om_npu_plan_input_shape(slot->plan, i, slot->gear->rows);
    AclTensorDescription *description;
    if (!ACL_NEW(error, description, aclCreateTensorDesc, port->acl_type, shape.rank, shape.dims,
                 ACL_FORMAT_ND))
      return FALSE;
    gboolean ok = ACL(error, aclmdlSetDatasetTensorDesc, slot->input_set, description, port->index);
    om_acl.aclDestroyTensorDesc(description);
    if (!ok)
      return FALSE;
  }
  return TRUE;
}

/* Gear and AIPP stay in the slot's own dataset and control buffers, so they are only written to
 * change them. */
static gboolean configure(OmNpuSlot *slot, uint32_t id, GError **error)
{
  const OmNpuPlan *plan = slot->plan;
  if (plan->ports->dynamic && (!reset_unbounded_outputs(slot, error) || !state_shapes(slot, error)))
    return FALSE;
  if (slot->selected != slot->gear->variant) {
    slot->selected = NULL;
    if (!om_npu_ports_select(plan->ports, id, slot->input_set, slot->gear->variant, error))
      return FALSE;
    slot->selected = slot->gear->variant;
  }
  if (plan->aipp_port && !slot->aipp_applied &&
      !om_npu_aipp_apply(&plan->aipp, plan->aipp_rows, id, slot->input_set, plan->aipp_port->aipp_control,
                         error))
    return FALSE;
  slot->aipp_applied = TRUE;
  return TRUE;
}

gboolean om_npu_slot_execute(OmNpuSlot *slot, uint32_t id, GError **error)
{
  if (!configure(slot, id, error))
    return FALSE;
  gint64 start = g_get_monotonic_time();
  gboolean ok = ACL(error, aclmdlExecute, id, slot->input_set, slot->output_set);
  slot->run_time = g_get_monotonic_time() - start;
  return ok;
}

static gboolean read_output_shape(const OmNpuSlot *slot, guint output, OmShape *shape, GError **error)
{
  const OmNpuVariant *variant = slot->gear->variant;
  const OmNpuPort *port = &slot->plan->ports->outputs[output];
  *shape = variant ? variant->outputs[output] : port->shape;
  AclTensorDescription *description =
      variant ? NULL : om_acl.aclmdlGetDatasetTensorDesc(slot->output_set, port->index);
  if (!description)
    return TRUE;
  size_t rank = om_acl.aclGetTensorDescNumDims(description);
  *shape = (OmShape){rank > OM_MAX_RANK ? OM_UNKNOWN : (int)rank};
  for (int i = 0; i < shape->rank; i++)
    if (!ACL(error, aclGetTensorDescDimV2, description, i, &shape->dims[i]))
      return FALSE;
  return TRUE;
}

/* The shape and bytes of one row's part of an output, checked against the buffer that holds it. */
static gboolean measure_row(const OmNpuSlot *slot, guint output, OmShape *shape, size_t *size, GError **error)
{
  guint rows = slot->gear->rows;
  if (!read_output_shape(slot, output, shape, error))
    return FALSE;
  if (!om_npu_shape_splits(shape, rows))
    return om_fail(
        error, OM_ERROR_UNSUPPORTED,
        "output %u cannot be divided among the frames of a batch; convert the model with a batch of 1",
        output);
  if (rows > 1)
    shape->dims[0] = 1;
  if (!om_tensor_measure(slot->plan->ports->outputs[output].type, shape, size, error))
    return FALSE;
  const OmNpuBuffer *buffer = &slot->outputs[slot->plan->ports->outputs[output].index];
  if (*size * rows > (buffer->memory ? buffer->size : om_acl.aclGetDataBufferSizeV2(buffer->buffer)))
    return om_fail(error, OM_ERROR_DEVICE, "output %u is larger than its buffer; convert the model again",
                   output);
  return TRUE;
}

static gboolean download_output(OmNpuSlot *slot, guint output, GError **error)
{
  const OmNpuPlan *plan = slot->plan;
  OmShape shape;
  size_t size;
  if (!measure_row(slot, output, &shape, &size, error))
    return FALSE;
  const OmNpuBuffer *buffer = &slot->outputs[slot->plan->ports->outputs[output].index];
  const char *rows = buffer->memory ? buffer->memory : om_acl.aclGetDataBufferAddr(buffer->buffer);
  gboolean gather = slot->landing && slot->n_rows > 1 && size <= MAX_GATHERED_ROW;
  if (gather && !transfer(slot, slot->landing, rows, size * slot->n_rows, ACL_DEVICE_TO_HOST, error))
    return FALSE;

  for (guint row = 0; row < slot->n_rows; row++) {
    OmTensor *tensor =
        om_tensor_pool_acquire(plan->pools[output], plan->ports->outputs[output].type, &shape, error);
    slot->results[row * plan->ports->n_outputs + output] = tensor;
    if (!tensor)
      return FALSE;
    if (gather)
      memcpy(tensor->data, (char *)slot->landing + row * size, size);
    else if (size && !transfer(slot, tensor->data, rows + row * size, size, ACL_DEVICE_TO_HOST, error))
      return FALSE;
  }
  return TRUE;
}

gboolean om_npu_slot_download(OmNpuSlot *slot, GError **error)
{
  guint n_outputs = slot->plan->ports->n_outputs;
  gboolean ok = TRUE;
  for (guint i = 0; ok && i < n_outputs; i++)
    ok = download_output(slot, i, error);
  /* A copy that timed out may still write to its tensor. */
  for (guint i = 0; !ok && !om_acl_may_be_running() && i < slot->n_rows * n_outputs; i++)
    g_clear_pointer(&slot->results[i], om_tensor_unref);
  return ok;
}
