/* Writes a graph from om/graph.h as a model file.
 *
 * A builder copies or references all that it is given. Settings are checked when the file is built.
 * Thread-safety: one thread at a time. */
#pragma once

#include <om/file.h>

G_BEGIN_DECLS

typedef struct OmBuilder OmBuilder;

/* @graph, with its subgraphs and metadata, is read when the file is built.
 * Returns: (transfer full) */
OM_API OmBuilder *om_builder_new(OmGraph *graph) G_GNUC_WARN_UNUSED_RESULT;
/* Starts from a standard or unknown-shape file, of which everything is kept. Only model attributes, metadata,
 * kernels and the chip can be set on it. Returns: (transfer full) (nullable) */
OM_API OmBuilder *om_builder_new_from_file(OmFile *file, GError **error) G_GNUC_WARN_UNUSED_RESULT;
/* Accepts NULL. */
OM_API void om_builder_free(OmBuilder *builder);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmBuilder, om_builder_free)

/* Model attributes. Each replaces one of the same name, also one that the builder would write itself. */
OM_API void om_builder_set_int(OmBuilder *builder, const char *name, int64_t value);
OM_API void om_builder_set_string(OmBuilder *builder, const char *name, const char *value);
/* Adds to the metadata of the graph or file, or with a NULL @value takes an entry out. */
OM_API void om_builder_set_metadata(OmBuilder *builder, const char *key, const char *value);
/* Marks the file as compiled for the chip @soc, such as "Ascend310B4". */
OM_API void om_builder_set_soc(OmBuilder *builder, const char *soc);
/* States that the nodes are the vendor's operators, such as Conv2D, and not ONNX's. */
OM_API void om_builder_use_vendor_operators(OmBuilder *builder);

/* @gears: @n_gears rows of @length values, which fill the unknown dimensions of the inputs as OmGearKind
 * says. Batch gears also suit a graph whose batch is fixed at 1: it then runs once for each row. */
OM_API void om_builder_set_gears(OmBuilder *builder, OmGearKind kind, const int64_t *gears, guint n_gears,
                                 guint length);
/* States an output's shape at one gear; a model without gears has just gear 0. Without this it is the
 * declared shape, with the batch filled in. */
OM_API void om_builder_set_gear_output(OmBuilder *builder, guint gear, guint output, const OmShape *shape);
/* Works those shapes out for @input_shapes, which are fully known. An output that depends on data keeps its
 * declared shape. Fails if the network cannot run on such inputs. Thread-safety: safe.
 * @output_shapes: (out caller-allocates): one for each output */
OM_API gboolean om_graph_infer_outputs(const OmGraph *graph, const OmShape *input_shapes,
                                       OmShape *output_shapes, GError **error);

/* Fixes dimensions that input number @input leaves unknown. */
OM_API void om_builder_set_input_shape(OmBuilder *builder, guint input, const OmShape *shape);
/* Bounds the unknown dimensions of input number @input. */
OM_API void om_builder_set_range(OmBuilder *builder, guint input, const OmShape *min, const OmShape *max);

/* Puts AIPP in front of input number @input, a picture in NCHW or NHWC order. The model then takes bytes in
 * the format of @aipp there. Only an NPU can run dynamic AIPP. */
OM_API void om_builder_set_aipp(OmBuilder *builder, guint input, const OmAipp *aipp);
/* The same, for each aipp_op block in the text of the vendor's configuration file. */
OM_API gboolean om_builder_parse_aipp(OmBuilder *builder, const char *text, GError **error);
OM_API gboolean om_builder_load_aipp(OmBuilder *builder, const char *path, GError **error);
/* Returns: (transfer none) (nullable): the AIPP that input number @input will have. */
OM_API const OmAipp *om_builder_get_aipp(const OmBuilder *builder, guint input);

typedef enum {
  OM_TASK_CPU,        /* a built-in kernel of the device's CPU, given the node as a NodeDef */
  OM_TASK_CUSTOM_CPU, /* the same, from a library added with om_builder_add_kernel() */
  OM_TASK_CORE,       /* an AI Core program added with om_builder_add_kernel() */
  OM_TASK_NONE,
} OmTaskKind;

/* All zero is the default task. */
typedef struct {
  OmTaskKind kind;
  const char *kernel;  /* NULL: RunCpuKernel, or on the AI Core the node's name */
  const char *library; /* CPU kinds; NULL: libcpu_kernels.so */
  guint block_dim;     /* 0: 1 */
  guint stream;
  const char *args_format; /* (nullable) AI Core: the order of the arguments, such as "{i_desc0}{o0}" */
} OmTask;

/* A node gets its own task, or else that of its operator, or else the default. */
OM_API void om_builder_set_node_task(OmBuilder *builder, const OmNode *node, const OmTask *task);
OM_API void om_builder_set_operator_task(OmBuilder *builder, const char *op, const OmTask *task);
OM_API void om_builder_set_default_task(OmBuilder *builder, const OmTask *task);
/* Makes @count ports of @node, from number @first on, the next tensor list that its args_format names. */
OM_API void om_builder_add_input_list(OmBuilder *builder, const OmNode *node, guint first, guint count);
OM_API void om_builder_add_output_list(OmBuilder *builder, const OmNode *node, guint first, guint count);
/* @kind: OM_BINARY_CORE or OM_BINARY_CPU. */
OM_API void om_builder_add_kernel(OmBuilder *builder, OmBinaryKind kind, const char *name, GBytes *binary);

/* Makes the file an unknown-shape one. The graph of @submodel must be the "body" attribute of a node of the
 * operator PartitionedCall, which passes it its inputs. It gets weights, tasks and kernels of its own.
 * @submodel: (transfer full) */
OM_API void om_builder_add_submodel(OmBuilder *builder, OmBuilder *submodel);

/* Returns: (transfer full) (nullable): the whole file. */
OM_API GBytes *om_builder_build(OmBuilder *builder, GError **error);
/* Writes the file atomically. */
OM_API gboolean om_builder_write(OmBuilder *builder, const char *path, GError **error);
/* The same, with the constants in a file of their own in the folder `weight` beside @path. */
OM_API gboolean om_builder_write_external(OmBuilder *builder, const char *path, GError **error);

/* What only the vendor's compiler can make for a nano file. Each may be NULL or 0. */
typedef struct {
  GBytes *static_tasks, *dynamic_tasks, *task_arguments;
  const int64_t *fifo_sizes;
  size_t n_fifos;
} OmNanoParts;

/* Returns: (transfer full) (nullable): an .exeom file: the inputs, outputs, weights and kernels, with no
 * graph. */
OM_API GBytes *om_builder_build_nano(OmBuilder *builder, const OmNanoParts *parts, GError **error);
/* Returns: (transfer full) (nullable): a bundle of whole files that share @variable_size bytes of variables.
 */
OM_API GBytes *om_bundle_build(GBytes *const *members, guint n_members, guint64 variable_size,
                               GError **error);

G_END_DECLS
