/* Executions. What the real library checks during the call is checked then, and the rest when the
 * run runs. */
#include "fake.h"

#include <string.h>

#define SIZE_TOLERANCE 64

typedef struct {
  Model *model;
  const char *function;
  GArray *inputs, *outputs; /* DataBuffer, as they were during the call */
  OmShape *shapes;          /* of a dynamic model's inputs */
  Dataset *result;          /* of a synchronous call */
  GPtrArray *uses;
  int fault;
} Run;

static int refuse_buffers(const char *why)
{
  return refuse(settings.old ? 145000 : 500002, "%s", why);
}

static const DataBuffer *buffer_at(const Dataset *dataset, guint index)
{
  object_check(dataset->buffers->pdata[index], "buffer");
  return dataset->buffers->pdata[index];
}

static int check_buffer(const Model *model, const DataBuffer *buffer, size_t size, gboolean checked,
                        gboolean may_allocate)
{
  if (!buffer->data && settings.old && !model->dynamic)
    return refuse(145000, "a buffer has no data");
  if (!buffer->data && !may_allocate)
    violation("a buffer has no data");
  if (!buffer->data || buffer->size >= size)
    return 0;
  if (checked && size - buffer->size > SIZE_TOLERANCE)
    return refuse_buffers("a buffer is too small");
  violation("a buffer of %zu bytes is overrun to %zu", buffer->size, size);
}

static int check_shape(const OmTensorInfo *input, const TensorDesc *given)
{
  const OmShape *shape = given ? &given->shape : &input->shape;
  REQUIRE(om_shape_count(shape) >= 0 && (input->shape.rank < 0 || input->shape.rank == shape->rank));
  for (int d = 0; d < input->shape.rank; d++) {
    gboolean within_range =
        !input->max.rank || (shape->dims[d] >= input->min.dims[d] &&
                             (input->max.dims[d] < 0 || shape->dims[d] <= input->max.dims[d]));
    REQUIRE(input->shape.dims[d] < 0 ? within_range : input->shape.dims[d] == shape->dims[d]);
  }
  return 0;
}

static int check_datasets(const Model *model, const Dataset *in, const Dataset *out, gboolean sync)
{
  const OmModelInfo *info = model->info;
  if (in->buffers->len != model->n_inputs || out->buffers->len != info->n_outputs)
    return refuse_buffers("the number of buffers is not the model's");
  gboolean checked = !in->has_gear && model->n_inputs == info->n_inputs + (info->n_gears > 0);
  for (guint i = 0; i < model->n_inputs; i++) {
    if (model->dynamic && i < info->n_inputs)
      TRY(check_shape(&info->inputs[i], in->shapes->pdata[i]));
    TRY(check_buffer(model, buffer_at(in, i), model->dynamic ? 0 : model_input_size(model, i), checked,
                     FALSE));
  }
  for (guint i = 0; i < info->n_outputs; i++)
    TRY(check_buffer(model, buffer_at(out, i), model->dynamic ? 0 : info->outputs[i].size, checked, sync));
  if (info->n_gears && !in->has_gear)
    violation("the gear was never set");
  return 0;
}

static GArray *hold_buffers(Run *run, const Dataset *dataset, gboolean written, const Stream *stream)
{
  GArray *buffers = g_array_new(FALSE, FALSE, sizeof(DataBuffer));
  for (guint i = 0; i < dataset->buffers->len; i++) {
    const DataBuffer *buffer = buffer_at(dataset, i);
    g_array_append_val(buffers, *buffer);
    if (buffer->data && device_bytes(buffer->data, buffer->size))
      g_ptr_array_add(run->uses, use_begin(buffer->data, buffer->size, written, stream));
    else if (buffer->data && settings.on_device)
      violation("a buffer is not memory from the library");
    else if (buffer->data)
      run->fault = 507011;
  }
  return buffers;
}

static int run_start(uint32_t id, Dataset *in, Dataset *out, const Stream *stream, const char *function,
                     Run **result)
{
  REQUIRE(in && out);
  object_check(in, "dataset");
  object_check(out, "dataset");
  Model *model;
  TRY(model_enter(id, &model));
  RunKind kind = stream ? RUN_ASYNC : RUN_SYNC;
  if (!model->dynamic && model->kind != RUN_UNDECIDED && model->kind != kind)
    return refuse(500002, "model %u was first executed in the other way", id);
  if (model->in_flight && model->stream != stream)
    violation("model %u is in flight on two streams", id);
  TRY(check_datasets(model, in, out, !stream));
  model->kind = kind;
  model->stream = stream;
  model->in_flight++;

  Run *run = *result = g_new(Run, 1);
  *run = (Run){model, function, .shapes = g_new(OmShape, model->info->n_inputs), stream ? NULL : out,
               g_ptr_array_new()};
  for (guint i = 0; i < model->info->n_inputs; i++) {
    const TensorDesc *given = in->shapes->pdata[i];
    run->shapes[i] = given ? given->shape : model->info->inputs[i].shape;
  }
  run->inputs = hold_buffers(run, in, FALSE, stream);
  run->outputs = hold_buffers(run, out, TRUE, stream);
  return 0;
}

static const void *input_bytes(const Run *run, int index)
{
  const DataBuffer *buffer = index < 0 ? NULL : &g_array_index(run->inputs, DataBuffer, index);
  return buffer ? device_bytes(buffer->data, buffer->size) : NULL;
}

static OmTensor *read_input(const Run *run, guint index, int gear)
{
  Model *model = run->model;
  const OmTensorInfo *info = &model->info->inputs[index];
  size_t available = g_array_index(run->inputs, DataBuffer, index).size;
  if (info->aipp && network_is_behind_aipp(model))
    return aipp_apply(model, index, gear, input_bytes(run, (int)index), available,
                      input_bytes(run, model_aipp_control(model, index)));
  OmShape shape = model->dynamic ? run->shapes[index] : aipp_buffer_shape(model, index, gear);
  size_t size = om_shape_count(&shape) * om_type_size(info->type);
  if (size > available)
    violation("input %u is read past its buffer", index);
  return om_tensor_new_copy(info->type, &shape, input_bytes(run, (int)index), size, NULL);
}

/* @computed: (nullable) in timing mode */
static int write_output(const Run *run, guint index, int gear, OmTensor *computed)
{
  const Model *model = run->model;
  OmType type = model->info->outputs[index].type;
  g_autoptr(OmTensor) tensor = computed ? om_tensor_convert(computed, type, NULL) : NULL;
  OmShape shape = model->dynamic && tensor ? tensor->shape : model_output_shape(model, index, gear);
  if (!tensor && shape.rank > 0 && shape.dims[0] < 0)
    shape.dims[0] = run->shapes[0].dims[0];
  if (om_shape_count(&shape) < 0 || (tensor && om_shape_count(&shape) != (int64_t)om_tensor_count(tensor)))
    violation("the file does not give the true shape of output %u", index);
  size_t size = om_shape_count(&shape) * om_type_size(type);
  DataBuffer buffer = g_array_index(run->outputs, DataBuffer, index);
  if (!buffer.data && size) {
    buffer = (DataBuffer){device_allocate(size), size};
    *(DataBuffer *)run->result->buffers->pdata[index] = buffer;
  }
  if (size > buffer.size)
    return refuse(545000, "output %u needs %zu bytes", index, size);
  if (tensor && size)
    memcpy(device_bytes(buffer.data, size), tensor->data, size);
  if (model->dynamic && run->result)
    dataset_set_shape(run->result, index, &shape);
  return 0;
}

static int compute(const Run *run)
{
  Model *model = run->model;
  int gear = model->info->n_gears
                 ? gear_read(model, &g_array_index(run->inputs, DataBuffer, model->n_inputs - 1))
                 : -1;
  if (model->info->n_gears && gear < 0)
    violation("the control buffer holds no gear");
  OmShape first = model->dynamic ? run->shapes[0] : model_input_shape(model, 0, gear);
  int64_t rows = first.rank > 0 ? first.dims[0] : 1;

  g_autoptr(GPtrArray) outputs = NULL;
  if (settings.timing) {
    timing_execute(rows);
  } else {
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
    for (guint i = 0; i < model->info->n_inputs; i++)
      g_ptr_array_add(inputs, read_input(run, i, gear));
    g_autoptr(GError) error = NULL;
    outputs = network_run(model, gear, inputs, &error);
    if (!outputs)
      return refuse(507011, "the stand-in cannot compute this: %s", error->message);
  }
  for (guint i = 0; i < model->info->n_outputs; i++)
    TRY(write_output(run, i, gear, outputs ? outputs->pdata[i] : NULL));
  counts.devices[model->context->device].runs++;
  counts.devices[model->context->device].rows += rows;
  return 0;
}

/* An injected fault strikes here, and so reaches an asynchronous caller when it synchronises. */
static int run_finish(void *data)
{
  Run *run = data;
  int code = injected_fault(run->function);
  if (!code)
    code = run->fault ? refuse(run->fault, "a task faulted on a host address") : compute(run);
  for (guint i = 0; !leaves_running(code) && i < run->uses->len; i++) {
    use_verify(run->uses->pdata[i]);
    use_end(run->uses->pdata[i]);
  }
  run->model->in_flight -= !leaves_running(code);
  g_ptr_array_unref(run->uses);
  g_array_unref(run->inputs);
  g_array_unref(run->outputs);
  g_free(run->shapes);
  g_free(run);
  return code;
}

int aclmdlExecute(uint32_t id, Dataset *in, Dataset *out)
{
  LOCKED;
  Run *run;
  TRY(run_start(id, in, out, NULL, __func__, &run));
  Model *model = run->model;
  model->in_call = TRUE;
  int code = run_finish(run);
  model->in_call = FALSE;
  return code;
}

int aclmdlExecuteAsync(uint32_t id, Dataset *in, Dataset *out, Stream *stream)
{
  LOCKED;
  TRY(stream_check(stream));
  Run *run;
  TRY(run_start(id, in, out, stream, __func__, &run));
  stream_queue(stream, run_finish, run);
  return 0;
}
