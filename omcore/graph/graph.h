/* The inside of om/graph.h, for the code that reads, writes and rewrites graphs.
 *
 * Operators have one form, that of ONNX opset 22: importers turn older forms into it. An operator from
 * another domain is named "domain.Type". */
#pragma once

#include <om/graph.h>
#include <om/info.h>

struct OmValue {
  char *name; /* for messages, inputs and outputs; need not be unique */
  OmGraph *graph;
  guint index; /* in graph->values, so that a pass can keep its own data in an array */
  OmType type;
  OmShape shape;
  OmTensor *constant; /* (nullable) */
  OmNode *producer;   /* (nullable) */
};

struct OmNode {
  char *name;
  const char *op; /* interned */
  OmGraph *graph;
  guint n_inputs, n_outputs;
  OmValue **inputs; /* NULL where an optional input is left out */
  OmValue **outputs;
  GPtrArray *attributes; /* OmAttribute */
};

struct OmGraph {
  char *name;
  GPtrArray *values;  /* OmValue */
  GPtrArray *nodes;   /* OmNode, producers first */
  GPtrArray *inputs;  /* OmValue */
  GPtrArray *outputs; /* OmValue */
  GHashTable *metadata;
};

/* The graph's inputs, outputs and metadata as they are declared. */
OmModelInfo *om_graph_describe(const OmGraph *graph);

void om_value_rename(OmValue *value, const char *name);

/* NULL past the last input too. */
static inline OmValue *om_node_input(const OmNode *node, guint index)
{
  return index < node->n_inputs ? node->inputs[index] : NULL;
}

const OmAttribute *om_node_attribute(const OmNode *node, const char *name);
/* These treat an attribute of another kind as absent. */
int64_t om_node_get_int(const OmNode *node, const char *name, int64_t otherwise);
float om_node_get_float(const OmNode *node, const char *name, float otherwise);
const char *om_node_get_string(const OmNode *node, const char *name, const char *otherwise);
const int64_t *om_node_get_ints(const OmNode *node, const char *name, size_t *count);

/* A subgraph is shared, not copied. */
void om_node_copy_attribute(OmNode *node, const OmAttribute *attribute);
void om_node_remove_attribute(OmNode *node, const char *name);
void om_attribute_free(OmAttribute *attribute);
