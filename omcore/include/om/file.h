/* What a model file says of itself, read without loading it on a device. Code inside a file is never run.
 *
 * Everything returned here belongs to the file, unless it is marked otherwise.
 * Thread-safety: a file never changes once it is open, so any thread may use it. */
#pragma once

#include <om/graph.h>
#include <om/info.h>

G_BEGIN_DECLS

#define OM_MAX_FILE_BYTES ((int64_t)16 << 30)
#define OM_MAX_BATCH_GEAR 4096

typedef struct OmFile OmFile;

typedef enum {
  OM_FILE_STANDARD,      /* one model, from the vendor's compiler or from om/builder.h */
  OM_FILE_UNKNOWN_SHAPE, /* a root model and its submodels */
  OM_FILE_BUNDLE,        /* several whole files */
  OM_FILE_FLOW,          /* a pipeline of models */
  OM_FILE_NANO,          /* .exeom, which has no graph */
  OM_FILE_KIRIN,         /* a phone's model, .omc too */
  OM_FILE_SVP,           /* HiSilicon's PICO format */
  OM_FILE_ONNX,
} OmFileKind;

/* In a Kirin file the numbers from 3 on mean other things. */
typedef enum {
  OM_PARTITION_MODEL = 0,
  OM_PARTITION_WEIGHTS = 1,
  OM_PARTITION_TASKS = 2,
  OM_PARTITION_CORE_KERNELS = 3,
  OM_PARTITION_CPU_KERNELS = 4,
  OM_PARTITION_LIBRARIES = 5,
  OM_PARTITION_FLOW = 6, /* outside a flow model, an older place for the I/O table */
  OM_PARTITION_FLOW_MEMBER = 7,
  OM_PARTITION_IO_TABLE = 8,
  OM_PARTITION_STATIC_TASKS = 9,
  OM_PARTITION_DYNAMIC_TASKS = 10,
  OM_PARTITION_TASK_ARGUMENTS = 11,
  OM_PARTITION_TILING = 12,
  OM_PARTITION_NANO_MODEL = 20,
  OM_PARTITION_LITE_TASKS = 21,
  OM_PARTITION_LITE_ARGUMENTS = 22,
  OM_PARTITION_NANO_FIFOS = 23,
  OM_PARTITION_BUNDLE_MEMBER = 24,
  OM_PARTITION_BUNDLE_VARIABLES = 25,
  OM_PARTITION_CUSTOM_OPERATORS = 26,
} OmPartitionType;

typedef struct {
  guint model; /* 0, or the number of a submodel */
  guint type;  /* an OmPartitionType, or a number that this release does not know */
  const char *name;
  const guint8 *data;
  size_t size;
} OmPartition;

/* A size or a count is OM_UNKNOWN, and a text NULL, where the file does not say. */
typedef struct {
  OmFileKind kind;
  const char *name;
  const char *soc;               /* the chip it was compiled for */
  const char *compiler_version;  /* of the vendor's compiler */
  const char *converter_version; /* of HiSilicon's converter */
  int portable_version;          /* above 0 if the operators are ONNX's, as om/builder.h writes them */
  const char *obstacle;          /* why this library cannot run a file of this kind, or NULL */
  int64_t work_size;             /* bytes of device memory for intermediate results */
  int64_t weight_size;
  int64_t fifo_size;   /* nano files */
  int64_t n_operators; /* in the main graph, with its inputs, constants and output */
  guint n_models;      /* the root and its submodels, or the members of a bundle */
  guint n_partitions;
  const OmPartition *partitions; /* of all models, in the order of the file */
} OmFileSummary;

typedef enum {
  OM_BINARY_CORE,     /* an AI Core program */
  OM_BINARY_CPU,      /* a library of custom kernels for the device's CPU */
  OM_BINARY_LIBRARY,  /* a library for the host */
  OM_BINARY_OPERATOR, /* a custom operator, named by its type */
} OmBinaryKind;

typedef struct {
  OmBinaryKind kind;
  const char *name;
  const guint8 *data;
  size_t size;
} OmBinary;

/* One step of the device's launch list. */
typedef struct {
  guint type; /* in the vendor's numbering: 0 launches a kernel */
  guint stream;
  const char *node;   /* (nullable) the operator that it computes */
  const char *kernel; /* (nullable) */
  guint block_dim;
  const guint8 *args, *flowtable;
  size_t args_size, flowtable_size;
} OmTaskInfo;

/* Maps the file and reads only the parts that describe it, so do not shorten it while it is open.
 * Returns: (transfer full) (nullable) */
OM_API OmFile *om_file_open(const char *path, GError **error) G_GNUC_WARN_UNUSED_RESULT;
/* @bytes: (transfer none). @path: (nullable): where its external weights are looked for.
 * Returns: (transfer full) (nullable) */
OM_API OmFile *om_file_new(GBytes *bytes, const char *path, GError **error) G_GNUC_WARN_UNUSED_RESULT;
OM_API OmFile *om_file_ref(OmFile *file);
/* Accepts NULL. */
OM_API void om_file_unref(OmFile *file);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmFile, om_file_unref)

/* "standard", "unknown-shape", "bundle", "flow", "nano", "kirin", "svp" or "onnx". */
OM_API const char *om_file_kind_name(OmFileKind kind);
OM_API const OmFileSummary *om_file_get_summary(const OmFile *file);
/* The inputs and outputs as AscendCL reports them. An input with AIPP may have a shape that disagrees with
 * its size. A bundle has none: open its members. */
OM_API const OmModelInfo *om_file_get_info(const OmFile *file);
/* Returns: (transfer full): "1, 2, 4" or "224x224, 448x448", for messages. */
OM_API char *om_gears_to_string(const OmModelInfo *info);
/* As the vendor writes it, such as "YUV420SP_U8"; or "unknown". */
OM_API const char *om_aipp_format_name(OmAippFormat format);
/* Returns: (nullable): the shape of each output at gear number @gear. */
OM_API const OmShape *om_file_get_gear_outputs(const OmFile *file, guint gear);
/* The size of the root model's first partition of @type, or 0. */
OM_API size_t om_file_get_partition_size(const OmFile *file, OmPartitionType type);
/* The root model's attributes that are numbers, text or lists of these, sorted by name.
 * Returns: (transfer full): an `a{sv}` of `x`, `d`, `b`, `s` and arrays of them. */
OM_API GVariant *om_file_get_attributes(const OmFile *file);
/* Returns: (transfer full) (nullable): an OmBinary for each piece of native code, valid as long as @file. */
OM_API GArray *om_file_list_binaries(const OmFile *file, GError **error);
/* Returns: (transfer full) (nullable): an OmTaskInfo for each task of each model, valid as long as @file. */
OM_API GArray *om_file_list_tasks(const OmFile *file, GError **error);
/* Member @index of a bundle. Returns: (transfer full) (nullable) */
OM_API OmFile *om_file_open_member(const OmFile *file, guint index, GError **error) G_GNUC_WARN_UNUSED_RESULT;

/* The network in the ONNX or .om file at @path, with its metadata; of a file with gears, that of the last.
 * Returns: (transfer full) (nullable) */
OM_API OmGraph *om_graph_load(const char *path, GError **error) G_GNUC_WARN_UNUSED_RESULT;

typedef enum {
  OM_MOBILE_KIRIN_X90 = 10,
  OM_MOBILE_KIRIN_9030 = 16,
} OmMobilePlatform;

/* Writes a compiled model to @path, atomically, in the container that phones load (.omc). With
 * @external_weights they go to SubGraph_0.weight beside it. Fails for a model that has no mobile form. */
OM_API gboolean om_file_export_mobile(const OmFile *file, const char *path, OmMobilePlatform platform,
                                      gboolean external_weights, GError **error);

G_END_DECLS
