/* A general operator as a layer. */
#include "backend/cpu/layers/layers.h"
#include "backend/cpu/ops/evaluate.h"

typedef struct {
  OmLayer layer;
  const OmNode *node;
  GPtrArray *reads; /* OmValue */
} Call;

/* For one frame's memory. */
typedef struct {
  OmCall *call;
  GPtrArray *wrappers; /* OmTensor: for each read and then each output, unless it is left out or dynamic */
  OmTensor **arguments;
} State;

static void add_wrapper(State *state, const OmValue *value, const OmBuffer *buffer)
{
  gboolean fixed = buffer && buffer->kind != OM_BUFFER_DYNAMIC;
  g_ptr_array_add(state->wrappers,
                  fixed ? om_tensor_new_wrapped(value->type, &value->shape, NULL, NULL, NULL) : NULL);
}

static State *state_new(const Call *self, OmWorkspace *workspace)
{
  const OmLayer *layer = &self->layer;
  State *state = g_new(State, 1);
  state->call = om_call_new(self->node, workspace);
  state->wrappers = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  for (guint i = 0; i < self->reads->len; i++)
    add_wrapper(state, self->reads->pdata[i], om_layer_input(layer, i)->buffer);
  for (guint i = 0; i < layer->n_outputs; i++)
    add_wrapper(state, self->node->outputs[i], layer->output[i].buffer);
  state->arguments = g_new(OmTensor *, state->wrappers->len);
  return state;
}

static void state_free(gpointer data)
{
  State *state = data;
  om_call_free(state->call);
  g_ptr_array_unref(state->wrappers);
  g_free(state->arguments);
  g_free(state);
}

static gboolean call_run(const OmLayer *layer, OmFrameMemory *frame, GError **error)
{
  if (!frame->states[layer->index])
    frame->states[layer->index] = state_new((const Call *)layer, frame->workspace);
  State *state = frame->states[layer->index];
  const guint n_inputs = layer->inputs->len;
  for (guint i = 0; i < state->wrappers->len; i++) {
    const OmBuffer *buffer =
        i < n_inputs ? om_layer_input(layer, i)->buffer : layer->output[i - n_inputs].buffer;
    OmTensor *wrapper = state->wrappers->pdata[i];
    if (wrapper)
      wrapper->data = frame->bases[buffer->index];
    state->arguments[i] = wrapper || !buffer ? wrapper : frame->tensors[buffer->index];
  }
  gboolean done = om_call_run(state->call, state->arguments, state->arguments + n_inputs, error);
  for (guint i = 0; i < layer->n_outputs; i++)
    if (layer->output[i].buffer->kind == OM_BUFFER_DYNAMIC)
      frame->tensors[layer->output[i].buffer->index] = state->arguments[n_inputs + i];
  return done;
}

static void call_finalize(OmLayer *layer)
{
  g_ptr_array_unref(((Call *)layer)->reads);
}

static const OmLayerClass call_class = {
    .name = "general",
    .call = call_run,
    .free_state = state_free,
    .finalize = call_finalize,
};

OmLayer *om_call_layer_new(const OmNode *node, OmBuffer *const *inputs, OmBuffer *const *outputs)
{
  Call *self = om_layer_new(&call_class, sizeof *self, node->n_outputs);
  self->node = node;
  self->reads = om_node_list_reads(node);
  for (guint i = 0; i < self->reads->len; i++)
    g_array_append_vals(self->layer.inputs, &(OmMap){.buffer = inputs[i]}, 1);
  for (guint i = 0; i < node->n_outputs; i++)
    self->layer.output[i].buffer = outputs[i];
  return &self->layer;
}

const OmNode *om_layer_get_node(const OmLayer *layer)
{
  return layer->class == &call_class ? ((const Call *)layer)->node : NULL;
}
