/* A network as a graph of operators with ONNX semantics, and the calls that make one.
 *
 * A graph owns its values and nodes: every pointer returned here lives as long as the graph.
 * Thread-safety: one thread builds a graph; after that any number may read it. */
#pragma once

#include <om/tensor.h>

G_BEGIN_DECLS

typedef struct OmGraph OmGraph;
typedef struct OmNode OmNode;
typedef struct OmValue OmValue;

typedef enum {
  OM_ATTRIBUTE_INT,
  OM_ATTRIBUTE_FLOAT,
  OM_ATTRIBUTE_STRING,
  OM_ATTRIBUTE_INTS,
  OM_ATTRIBUTE_FLOATS,
  OM_ATTRIBUTE_STRINGS,
  OM_ATTRIBUTE_TENSOR,
  OM_ATTRIBUTE_GRAPH,
} OmAttributeKind;

/* Read only. A single int, float or string is a list of one. */
typedef struct {
  char *name;
  OmAttributeKind kind;
  size_t count;
  union {
    int64_t *ints;
    float *floats;
    char **strings;
    OmTensor *tensor;
    OmGraph *graph;
  };
} OmAttribute;

/* Returns: (transfer full) */
OM_API OmGraph *om_graph_new(const char *name) G_GNUC_WARN_UNUSED_RESULT;
OM_API OmGraph *om_graph_ref(OmGraph *graph);
OM_API void om_graph_unref(OmGraph *graph);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmGraph, om_graph_unref)

/* Everywhere here a NULL name is replaced by a generated one. In the names of values and nodes, and in
 * metadata, bytes that are not UTF-8 become U+FFFD. */
OM_API OmValue *om_graph_add_input(OmGraph *graph, const char *name, OmType type, const OmShape *shape);
/* @tensor: (transfer none) */
OM_API OmValue *om_graph_add_constant(OmGraph *graph, const char *name, OmTensor *tensor);
/* Appends a node, which runs after all those before it. @inputs come from this graph or one that encloses it;
 * NULL stands for an optional input that is left out. */
OM_API OmNode *om_graph_add_node(OmGraph *graph, const char *name, const char *op, OmValue *const *inputs,
                                 guint n_inputs);
/* Gives @node its next output, of unknown type and shape. */
OM_API OmValue *om_node_add_output(OmNode *node, const char *name);
/* States what is known of a value ahead of shape inference, as a model's description shows it. */
OM_API void om_value_declare(OmValue *value, OmType type, const OmShape *shape);
OM_API void om_graph_add_output(OmGraph *graph, OmValue *value);
OM_API void om_graph_set_metadata(OmGraph *graph, const char *key, const char *value);

/* OM_VALUES(x, w) expands to the @inputs and @n_inputs of om_graph_add_node(). */
#define OM_VALUES(...) (OmValue *[]){__VA_ARGS__}, sizeof((OmValue *[]){__VA_ARGS__}) / sizeof(OmValue *)
/* OM_INTS(1, 1) expands to the @values and @count of om_node_set_ints(). */
#define OM_INTS(...) (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)

/* Each copies or references its value, and replaces an attribute of the same name. */
OM_API void om_node_set_int(OmNode *node, const char *name, int64_t value);
OM_API void om_node_set_float(OmNode *node, const char *name, float value);
OM_API void om_node_set_string(OmNode *node, const char *name, const char *value);
OM_API void om_node_set_ints(OmNode *node, const char *name, const int64_t *values, size_t count);
OM_API void om_node_set_floats(OmNode *node, const char *name, const float *values, size_t count);
OM_API void om_node_set_strings(OmNode *node, const char *name, const char *const *values, size_t count);
OM_API void om_node_set_tensor(OmNode *node, const char *name, OmTensor *value);
OM_API void om_node_set_graph(OmNode *node, const char *name, OmGraph *value);

G_END_DECLS
