/* The inside of om/file.h, for the code that walks a container's graph. All of it is read only. */
#pragma once

#include "format/container.h"
#include "format/desc.h"
#include "format/disk.h"
#include "format/portable.h"

#include <om/file.h>

#define OM_MAX_PORTS 4096 /* inputs, or outputs, of a model */
#define OM_MAX_GEARS 128
#define OM_MAX_GEAR_LENGTH 128

/* The input through which a caller chooses the gear. */
#define OM_GEAR_INPUT "ascend_mbatch_shape_data"
/* Beside a standard file, and beside a mobile one. */
#define OM_WEIGHT_FOLDER "weight"
#define OM_MOBILE_WEIGHTS "SubGraph_0.weight"

typedef struct OmFileCache OmFileCache;

/* One input of the model. */
typedef struct {
  const Om__OpDef *op; /* in the main graph */
  /* What a caller really provides. With static AIPP this is NHWC, and [N, H * 3 / 2, W, 1] for NV12. */
  OmShape buffer_shape;
} OmFileInput;

struct OmFile {
  GBytes *bytes;
  char *path; /* (nullable) */
  OmArena *arena;
  OmContainer container;
  OmFileSummary summary;
  OmModelInfo *info;
  /* The rest is set for the kinds that have a graph. Compressed attributes are already expanded. */
  Om__ModelDef **models;      /* summary.n_models; models[0]->graph[0] is the main graph */
  OmFileInput *inputs;        /* one for each of info->inputs */
  const Om__OpDef *output;    /* NetOutput, whose ports are info->outputs */
  const Om__OpDef *gear_case; /* (nullable) the Case whose subgraph_name[i] is the network of gear i */
  OmShape *gear_outputs;      /* for om_file_get_gear_outputs() */
  GHashTable *graphs;         /* for om_file_find_graph() */
  OmFileCache *cache;
};

/* These refuse what is past the limits above, for readers and the builder alike. */
gboolean om_check_port_counts(size_t n_inputs, size_t n_outputs, GError **error);
gboolean om_check_gear_counts(int64_t n_gears, size_t length, GError **error);
gboolean om_check_gear_value(OmGearKind kind, int64_t value, GError **error);

/* Whether @bytes start like one of the formats read here. Anything else may be ONNX. */
gboolean om_file_recognise(GBytes *bytes);
OmFile *om_file_parse(GBytes *bytes, const char *path, GError **error);
/* A file with nothing known yet. */
OmFile *om_file_alloc(GBytes *bytes, const char *path);

/* Returns: (transfer full): a part of file->bytes. */
GBytes *om_file_slice(const OmFile *file, const guint8 *data, size_t size);
/* A copy of a model's graphs that may be changed, with its attributes as they are stored. */
Om__ModelDef *om_file_unpack_model(const OmFile *file, guint model, OmArena *arena, GError **error);

/* The subgraph called @name, or NULL. If a submodel compiled it, that copy is returned and @model is set to
 * the submodel's number; otherwise @model is left alone. */
const Om__GraphDef *om_file_find_graph(const OmFile *file, const char *name, guint *model);

/* The gear whose inputs have @input_shapes, which are buffer shapes; the last gear if that is NULL. Fails,
 * listing the gears, if there is none. */
gboolean om_file_find_gear(const OmFile *file, const OmShape *input_shapes, guint *gear, GError **error);

/* Whether the inputs have @input_shapes at the gear of the values @gear. */
gboolean om_file_gear_takes(const OmFile *file, const int64_t *gear, const OmShape *input_shapes);
/* Fills the unknown dimensions of @shapes from @gear. FALSE if their numbers disagree. */
gboolean om_gear_fill(OmGearKind kind, const int64_t *gear, guint length, OmShape *shapes, guint n_shapes);

/* The content of a Const, Constant or FileConstant of model number @model, in its stored type and layout. It
 * is not aligned. @desc is set to the descriptor that goes with it. Returns: (transfer full) (nullable) */
GBytes *om_file_read_constant(const OmFile *file, guint model, const Om__OpDef *op,
                              const Om__TensorDesc **desc, GError **error);
/* The same for the value of a tensor attribute. */
GBytes *om_file_read_tensor(const OmFile *file, guint model, const Om__TensorDef *tensor, GError **error);

/* Refuses external weights that the vendor's library would not read from where we do: it opens a "file_path"
 * as it stands, and follows a link to the model before it looks beside it. */
gboolean om_file_check_external_for_npu(const OmFile *file, GError **error);
/* Reads every file of external weights, once and for all.
 * Returns: (transfer container) (nullable): their GBytes, in the order of first use */
GPtrArray *om_file_read_external(const OmFile *file, GError **error);

/* The name of an operator's AI Core kernel, such as "te_fused_op_conv2d_relu_...", or NULL. */
const char *om_op_kernel_name(const Om__OpDef *op);
/* That kernel's ELF object, or NULL. */
const guint8 *om_file_find_kernel(const OmFile *file, const Om__OpDef *op, size_t *size);
