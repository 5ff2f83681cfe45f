/* Takes the values that a compiled model has lost from the network that it was compiled from. */
#include "runtime/compare/compare.h"

#include "backend/cpu/ops/evaluate.h"
#include "import/lift/lift.h"

#include <math.h>
#include <string.h>

/* Far above the rounding of weights to float16, and below what a wrong stride or wiring does. */
#define TOLERANCE 0.03
#define MAX_TRIALS 1024

/* Where ONNX keeps each key. */
static const struct {
  const char *key, *op, *attribute, *otherwise;
} origins[] = {
    {"strides", "Conv", "strides"},
    {"dilations", "Conv", "dilations"},
    {"pads", "Conv", "pads"},
    {"strides", "ConvTranspose", "strides"},
    {"dilations", "ConvTranspose", "dilations"},
    {"pads", "ConvTranspose", "pads"},
    {"window", "MaxPool", "kernel_shape"},
    {"window_strides", "MaxPool", "strides"},
    {"window_pads", "MaxPool", "pads"},
    {"window", "AveragePool", "kernel_shape"},
    {"window_strides", "AveragePool", "strides"},
    {"window_pads", "AveragePool", "pads"},
    {"negative_slope", "LeakyRelu", "alpha", "0.01"},
    {"alpha", "HardSigmoid", "alpha", "0.2"},
    {"beta", "HardSigmoid", "beta", "0.5"},
    {"alpha", "Elu", "alpha", "1"},
};

typedef struct {
  const OmSide *side;
  const OmGraph *source; /* specialised, so that every window is spelt out */
  const OmLayers *layers;
  GKeyFile *hints;
  GPtrArray *added; /* OmInference */
} Recovery;

static char *attribute_text(const OmAttribute *attribute, const char *otherwise)
{
  if (attribute && attribute->kind == OM_ATTRIBUTE_FLOAT) {
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    return g_strdup(g_ascii_formatd(text, sizeof text, "%.7g", attribute->floats[0]));
  }
  if (!attribute || attribute->kind != OM_ATTRIBUTE_INTS || (attribute->count != 2 && attribute->count != 4))
    return g_strdup(otherwise);
  static const int pad_order[] = {0, 2, 1, 3};
  GString *text = g_string_new(NULL);
  for (size_t i = 0; i < attribute->count; i++)
    g_string_append_printf(text, "%s%" G_GINT64_FORMAT, i ? "," : "",
                           attribute->ints[attribute->count == 4 ? pad_order[i] : (int)i]);
  return g_string_free(text, FALSE);
}

static void add_distinct(GPtrArray *list, char *text)
{
  if (text && !g_ptr_array_find_with_equal_func(list, text, g_str_equal, NULL))
    g_ptr_array_add(list, text);
  else
    g_free(text);
}

/* A fused operator's name holds those of its members. */
static void add_from_source(const Recovery *recovery, const OmInference *missing, gboolean by_name,
                            GPtrArray *list)
{
  g_autofree char *key = g_strndup(missing->key, strcspn(missing->key, "."));
  g_autofree char *fused_name = g_uri_unescape_string(missing->node, NULL);
  for (size_t row = 0; row < G_N_ELEMENTS(origins); row++)
    for (guint i = 0; g_str_equal(origins[row].key, key) && i < recovery->source->nodes->len; i++) {
      const OmNode *node = recovery->source->nodes->pdata[i];
      if (g_str_equal(node->op, origins[row].op) &&
          (!by_name || (*node->name && strstr(fused_name, node->name))))
        add_distinct(list,
                     attribute_text(om_node_attribute(node, origins[row].attribute), origins[row].otherwise));
    }
}

static GPtrArray *list_candidates(const Recovery *recovery, const OmInference *missing, gboolean by_name)
{
  GPtrArray *list = g_ptr_array_new_with_free_func(g_free);
  add_from_source(recovery, missing, by_name, list);
  if (by_name && list->len)
    return list;
  for (char **choice = missing->choices; *choice; choice++)
    add_distinct(list, g_strdup(*choice));
  return list;
}

static gboolean is_result_of(const OmValue *value, gconstpointer groups)
{
  g_autofree char *group = om_lift_hint_group(value->name);
  return g_hash_table_contains((GHashTable *)groups, group);
}

/* How far the result of each operator in @groups is from the source, at worst; infinite if they do not lift.
 * @worst: (out) (optional) (transfer full): the first that is past the tolerance */
static double measure(const Recovery *recovery, GHashTable *groups, char **worst)
{
  g_autoptr(GPtrArray) inferences = NULL;
  g_autoptr(OmGraph) graph =
      om_lift_draft(recovery->side->source->file, recovery->side->shapes, recovery->hints, &inferences, NULL);
  g_auto(OmLayers) results = {0};
  if (!graph || !om_layers_evaluate(&results, graph, recovery->side, is_result_of, groups, NULL))
    return INFINITY;
  double most = results.values->len ? 0 : INFINITY;
  for (guint i = 0; i < results.values->len; i++) {
    double distance = om_layers_find_nearest(recovery->layers, results.tensors->pdata[i]).relative;
    if (worst && !*worst && distance > TOLERANCE)
      *worst = om_lift_hint_group(((OmValue *)results.values->pdata[i])->name);
    most = fmax(most, distance);
  }
  return most;
}

static void set_combination(Recovery *recovery, GPtrArray *missing, GPtrArray *candidates, size_t number)
{
  for (guint i = 0; i < missing->len; i++) {
    const OmInference *inference = missing->pdata[i];
    GPtrArray *list = candidates->pdata[i];
    g_key_file_set_value(recovery->hints, inference->node, inference->key, list->pdata[number % list->len]);
    number /= list->len;
  }
}

/* Sets the values that one operator lacks to the combination that brings it nearest to a layer of
 * the source. */
static gboolean try_combinations(Recovery *recovery, GPtrArray *missing, gboolean by_name)
{
  g_autoptr(GPtrArray) candidates = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  size_t count = 1, best = 0;
  for (guint i = 0; i < missing->len; i++) {
    GPtrArray *list = list_candidates(recovery, missing->pdata[i], by_name);
    g_ptr_array_add(candidates, list);
    count = MIN(count * list->len, MAX_TRIALS);
  }
  g_autoptr(GHashTable) groups = g_hash_table_new(g_str_hash, g_str_equal);
  g_hash_table_add(groups, ((OmInference *)missing->pdata[0])->node);
  double least = INFINITY;
  for (size_t number = 0; number < count; number++) {
    set_combination(recovery, missing, candidates, number);
    double distance = measure(recovery, groups, NULL);
    if (distance < least) {
      least = distance;
      best = number;
    }
  }
  if (least <= TOLERANCE)
    set_combination(recovery, missing, candidates, best);
  return least <= TOLERANCE;
}

/* Where the source's own nodes leave no choice there is nothing to try, and the check at the end
 * is enough. */
static gboolean take_if_certain(Recovery *recovery, GPtrArray *missing)
{
  g_autoptr(GPtrArray) candidates = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  for (guint i = 0; i < missing->len; i++) {
    GPtrArray *list = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(candidates, list);
    add_from_source(recovery, missing->pdata[i], TRUE, list);
    if (!list->len)
      add_from_source(recovery, missing->pdata[i], FALSE, list);
    if (list->len != 1)
      return FALSE;
  }
  set_combination(recovery, missing, candidates, 0);
  return TRUE;
}

static gboolean refuse(const char *group, GError **error)
{
  return om_fail(
      error, OM_ERROR_SETTINGS,
      "no value from the other model makes [%s] compute one of its layers: check that it is the source",
      group);
}

/* One pass over the operators. A new wiring can bring further keys to light. */
static gboolean recover_missing(Recovery *recovery, GError **error)
{
  g_autoptr(GPtrArray) inferences = NULL, missing = g_ptr_array_new();
  g_autoptr(OmGraph) draft = om_lift_draft(recovery->side->source->file, recovery->side->shapes,
                                           recovery->hints, &inferences, error);
  for (guint i = 0; draft && i < inferences->len; i++) {
    OmInference *inference = inferences->pdata[i],
                *next = i + 1 < inferences->len ? inferences->pdata[i + 1] : NULL;
    if (!inference->value)
      g_ptr_array_add(missing, inference);
    if (!missing->len || (next && g_str_equal(next->node, inference->node)))
      continue;
    if (!take_if_certain(recovery, missing) && !try_combinations(recovery, missing, TRUE) &&
        !try_combinations(recovery, missing, FALSE))
      return refuse(inference->node, error);
    for (guint k = 0; k < missing->len; k++) {
      const OmInference *lost = missing->pdata[k];
      OmInference found = {g_strdup(lost->node), g_strdup(lost->key),
                           g_key_file_get_value(recovery->hints, lost->node, lost->key, NULL),
                           g_strdup("taken from the source"), g_new0(char *, 1)};
      g_ptr_array_add(recovery->added, g_memdup2(&found, sizeof found));
    }
    g_ptr_array_set_size(missing, 0);
  }
  return draft != NULL;
}

static gboolean check_and_save(const Recovery *recovery, GError **error)
{
  g_autoptr(GHashTable) groups = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < recovery->added->len; i++)
    g_hash_table_add(groups, ((OmInference *)recovery->added->pdata[i])->node);
  g_autofree char *worst = NULL;
  if (measure(recovery, groups, &worst) > TOLERANCE)
    return refuse(worst ? worst : ((OmInference *)recovery->added->pdata[0])->node, error);
  return om_lift_add_hints(recovery->side->source->path, recovery->added, error);
}

static gboolean is_lifted(const OmSide *side)
{
  return side->source->kind == OM_SOURCE_COMPILED && !side->source->file->summary.portable_version;
}

GPtrArray *om_comparison_recover(OmComparison *comparison, GError **error)
{
  gboolean reversed = !is_lifted(&comparison->other);
  OmSide *compiled = reversed ? &comparison->reference : &comparison->other;
  const OmSide *source = reversed ? &comparison->other : &comparison->reference;
  if (!is_lifted(compiled)) {
    om_fail(error, OM_ERROR_SETTINGS,
            "neither model is from the vendor's compiler, so there is nothing to recover");
    return NULL;
  }
  g_autoptr(OmGraph) graph = om_source_get_graph(source->source, source->shapes, error);
  g_autoptr(OmGraph) fixed = graph ? om_graph_specialise(graph, source->shapes, error) : NULL;
  g_autoptr(GKeyFile) hints = fixed ? om_lift_read_hints(compiled->source->file, error) : NULL;
  g_auto(OmLayers) layers = {0};
  if (!hints || !om_layers_evaluate(&layers, graph, source, NULL, NULL, error))
    return NULL;
  g_autoptr(GPtrArray) added = g_ptr_array_new_with_free_func((GDestroyNotify)om_inference_free);
  Recovery recovery = {compiled, fixed, &layers, hints, added};
  guint before;
  do {
    before = added->len;
    if (!recover_missing(&recovery, error))
      return NULL;
  } while (added->len > before);
  if (!added->len)
    return g_steal_pointer(&added);
  OmSource *hinted = check_and_save(&recovery, error)
                         ? om_source_new_from_bytes(compiled->source->bytes, compiled->source->path, error)
                         : NULL;
  if (!hinted)
    return NULL;
  om_source_unref(compiled->source);
  compiled->source = hinted;
  return g_steal_pointer(&added);
}
