/* Compares networks layer by layer. Layers are paired by their values, since names and fusion differ. */
#include "runtime/compare/compare.h"

#include "backend/cpu/ops/evaluate.h"

#include <math.h>

#define SAMPLES 4096
/* Trained networks have dead layers, whose values are too small for float16. */
#define NEGLIGIBLE 1e-6

OmDifference om_tensor_difference(OmTensor *reference, OmTensor *other)
{
  double product = 0, reference_square = 0, other_square = 0, error_square = 0, largest = 0;
  size_t count = om_tensor_count(reference);
  for (size_t start = 0; start < count; start += 256) {
    double a[256], b[256];
    size_t length = MIN(count - start, 256);
    om_type_convert(a, OM_TYPE_FLOAT64, (char *)reference->data + start * om_type_size(reference->type),
                    reference->type, length);
    om_type_convert(b, OM_TYPE_FLOAT64, (char *)other->data + start * om_type_size(other->type), other->type,
                    length);
    for (size_t i = 0; i < length; i++) {
      if (!isfinite(a[i]) || !isfinite(b[i])) {
        if (a[i] != b[i] && !(isnan(a[i]) && isnan(b[i])))
          return (OmDifference){NULL, 0, INFINITY, INFINITY};
        continue;
      }
      product += a[i] * b[i];
      reference_square += a[i] * a[i];
      other_square += b[i] * b[i];
      error_square += (a[i] - b[i]) * (a[i] - b[i]);
      largest = fmax(largest, fabs(a[i] - b[i]));
    }
  }
  if (error_square == 0)
    return (OmDifference){NULL, 1, 0, 0};
  double norms = sqrt(reference_square) * sqrt(other_square);
  return (OmDifference){NULL, norms > 0 ? product / norms : 0, sqrt(error_square / reference_square),
                        largest};
}

/* The values that depend on an input and that something reads. */
static GPtrArray *list_layers(const OmGraph *graph, OmLayerFilter filter, gconstpointer data)
{
  g_autofree gboolean *varies = g_new0(gboolean, graph->values->len),
                      *read = g_new0(gboolean, graph->values->len);
  for (guint i = 0; i < graph->inputs->len; i++)
    varies[((OmValue *)graph->inputs->pdata[i])->index] = TRUE;
  for (guint i = 0; i < graph->outputs->len; i++)
    read[((OmValue *)graph->outputs->pdata[i])->index] = TRUE;
  for (guint i = 0; i < graph->nodes->len; i++) {
    const OmNode *node = graph->nodes->pdata[i];
    g_autoptr(GPtrArray) reads = om_node_list_reads(node);
    for (guint k = 0; k < reads->len; k++) {
      const OmValue *value = reads->pdata[k];
      for (guint o = 0; value && o < node->n_outputs; o++)
        varies[node->outputs[o]->index] |= varies[value->index];
      if (value)
        read[value->index] = TRUE;
    }
  }
  GPtrArray *layers = g_ptr_array_new();
  for (guint i = 0; i < graph->nodes->len; i++) {
    const OmNode *node = graph->nodes->pdata[i];
    for (guint o = 0; o < node->n_outputs; o++) {
      OmValue *value = node->outputs[o];
      if (varies[value->index] && read[value->index] && (!filter || filter(value, data)))
        g_ptr_array_add(layers, value);
    }
  }
  return layers;
}

gboolean om_layers_evaluate(OmLayers *layers, OmGraph *graph, const OmSide *side, OmLayerFilter filter,
                            gconstpointer data, GError **error)
{
  g_autoptr(GPtrArray) values = list_layers(graph, filter, data);
  GPtrArray *outputs = graph->outputs;
  graph->outputs = values;
  g_autoptr(OmGraph) opened = om_graph_specialise(graph, side->shapes, error);
  graph->outputs = outputs;
  g_autofree OmTensor **tensors = g_new0(OmTensor *, values->len);
  if (!opened || !om_graph_evaluate(opened, (OmTensor **)side->inputs->pdata, tensors, error))
    return FALSE;
  *layers = (OmLayers){g_ptr_array_new(), g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref)};
  gboolean ok = TRUE;
  for (guint i = 0; i < values->len; i++) {
    g_autoptr(OmTensor) tensor = tensors[i];
    if (!ok || !om_type_is_float(tensor->type))
      continue;
    OmTensor *floats = om_tensor_convert(tensor, OM_TYPE_FLOAT32, error);
    ok = floats != NULL;
    g_ptr_array_add(layers->values, values->pdata[i]);
    g_ptr_array_add(layers->tensors, floats);
  }
  return ok;
}

void om_layers_clear(OmLayers *layers)
{
  g_clear_pointer(&layers->values, g_ptr_array_unref);
  g_clear_pointer(&layers->tensors, g_ptr_array_unref);
}

static double sampled_distance(const OmTensor *a, const OmTensor *b)
{
  size_t count = om_tensor_count(a), step = count / SAMPLES | 1;
  double sum = 0;
  for (size_t i = 0; i < count; i += step) {
    double difference = (double)((float *)a->data)[i] - ((float *)b->data)[i];
    sum += isfinite(difference) ? difference * difference : 0;
  }
  return sum;
}

OmDifference om_layers_find_nearest(const OmLayers *layers, OmTensor *tensor)
{
  OmTensor *nearest = NULL;
  double least = INFINITY;
  for (guint i = 0; i < layers->tensors->len; i++) {
    OmTensor *layer = layers->tensors->pdata[i];
    double distance =
        om_tensor_count(layer) == om_tensor_count(tensor) ? sampled_distance(layer, tensor) : INFINITY;
    if (distance < least) {
      least = distance;
      nearest = layer;
    }
  }
  if (!nearest)
    return (OmDifference){NULL, 0, INFINITY, INFINITY};
  OmDifference difference = om_tensor_difference(nearest, tensor);
  return difference.largest < NEGLIGIBLE ? (OmDifference){NULL, 1, 0, 0} : difference;
}

/* Marks what the marked values were computed from. */
static void mark_ancestors(const OmGraph *graph, gboolean *marked)
{
  for (guint i = graph->nodes->len; i--;) {
    const OmNode *node = graph->nodes->pdata[i];
    for (guint o = 0; o < node->n_outputs; o++)
      for (guint k = 0; marked[node->outputs[o]->index] && k < node->n_inputs; k++)
        if (node->inputs[k])
          marked[node->inputs[k]->index] = TRUE;
  }
}

static gboolean evaluate_on_noise(OmLayers *layers, OmGraph *graph, const OmSide *side, GError **error)
{
  g_autoptr(GRand) random = g_rand_new_with_seed(2);
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  for (guint i = 0; i < side->inputs->len; i++) {
    OmTensor *given = side->inputs->pdata[i];
    gboolean is_signal = om_type_is_float(given->type) || given->type == OM_TYPE_UINT8;
    OmTensor *input =
        is_signal ? om_tensor_new_noise(random, given->type, &given->shape, error) : om_tensor_ref(given);
    if (!input)
      return FALSE;
    g_ptr_array_add(inputs, input);
  }
  return om_layers_evaluate(layers, graph, &(OmSide){side->source, inputs, side->shapes}, NULL, NULL, error);
}

static gboolean responds(OmTensor *before, OmTensor *after, double tolerance)
{
  if (om_tensor_count(before) != om_tensor_count(after))
    return TRUE;
  OmDifference change = om_tensor_difference(before, after);
  return change.relative > tolerance && change.largest > NEGLIGIBLE;
}

/* A layer with no counterpart may be one that the other model folds away, so a later match clears it. That is
 * no evidence, though, from a layer that would be the same for another input. */
gboolean om_comparison_find_parting(OmComparison *comparison, double tolerance, OmDifference *parting,
                                    GError **error)
{
  const OmSide *a = &comparison->reference, *b = &comparison->other;
  g_autoptr(OmGraph) reference = om_source_get_graph(a->source, a->shapes, error);
  g_autoptr(OmGraph) other = reference ? om_source_get_graph(b->source, b->shapes, error) : NULL;
  g_auto(OmLayers) expected = {0}, actual = {0}, disturbed = {0};
  if (!other || !om_layers_evaluate(&expected, reference, a, NULL, NULL, error) ||
      !om_layers_evaluate(&actual, other, b, NULL, NULL, error) ||
      !evaluate_on_noise(&disturbed, other, b, error))
    return FALSE;
  g_autofree OmDifference *nearest = g_new(OmDifference, actual.values->len);
  g_autofree gboolean *cleared = g_new0(gboolean, other->values->len);
  for (guint i = 0; i < actual.values->len; i++) {
    nearest[i] = om_layers_find_nearest(&expected, actual.tensors->pdata[i]);
    cleared[((OmValue *)actual.values->pdata[i])->index] =
        nearest[i].relative <= tolerance &&
        responds(actual.tensors->pdata[i], disturbed.tensors->pdata[i], tolerance);
  }
  mark_ancestors(other, cleared);
  *parting = (OmDifference){0};
  for (guint i = 0; i < actual.values->len && !parting->name; i++) {
    const OmValue *value = actual.values->pdata[i];
    if (!cleared[value->index] && nearest[i].relative > tolerance) {
      *parting = nearest[i];
      parting->name = g_strdup(value->producer->name);
    }
  }
  return TRUE;
}
