#include "format/read.h"

const char *om_file_kind_name(OmFileKind kind)
{
  static const char *const names[] = {"standard", "unknown-shape", "bundle", "flow",
                                      "nano",     "kirin",         "svp",    "onnx"};
  g_return_val_if_fail((size_t)kind < G_N_ELEMENTS(names), NULL);
  return names[kind];
}

static const char *const obstacles[OM_FILE_ONNX + 1] = {
    [OM_FILE_BUNDLE] = "this is a bundle of models, which cannot be run as a whole; use one of its members",
    [OM_FILE_FLOW] = "this is a flow model, a pipeline that only the vendor's flow runtime can run; use the "
                     "models that it was made from",
    [OM_FILE_NANO] =
        "this is a nano model (.exeom), which holds hardware tasks but no graph; use the model that "
        "it was compiled from",
    [OM_FILE_KIRIN] =
        "this model is for a Kirin phone, whose operators only the phone's runtime knows; use the "
        "model that it was made from",
    [OM_FILE_SVP] = "this model is for HiSilicon's SVP, which is another NPU with no graph in its files; use "
                    "the model that it was compiled from",
};

const char *om_text_from_file(OmArena *arena, const void *text, size_t most)
{
  if (!text)
    return NULL;
  g_autofree char *valid = g_utf8_make_valid(text, (gssize)strnlen(text, most));
  return om_arena_copy(arena, valid, strlen(valid));
}

OmCursor om_file_partition(const OmFile *file, guint model, guint type)
{
  const OmPartition *partition = om_container_find(&file->container, model, type);
  return partition ? (OmCursor){partition->data, partition->size} : (OmCursor){NULL};
}

gboolean om_fail_damaged(GError **error, const char *what)
{
  return om_fail(error, OM_ERROR_INVALID, "%s is damaged; copy or download the file again", what);
}

gboolean om_check_port_counts(size_t n_inputs, size_t n_outputs, GError **error)
{
  return MAX(n_inputs, n_outputs) <= OM_MAX_PORTS ||
         om_fail(error, OM_ERROR_LIMIT, "the model is past the limit of %d inputs or outputs", OM_MAX_PORTS);
}

OmFile *om_file_alloc(GBytes *bytes, const char *path)
{
  OmFile *file = g_atomic_rc_box_new0(OmFile);
  file->bytes = g_bytes_ref(bytes);
  file->path = g_strdup(path);
  file->arena = om_arena_new();
  file->container.partitions = g_array_new(FALSE, FALSE, sizeof(OmPartition));
  file->summary = (OmFileSummary){.work_size = OM_UNKNOWN,
                                  .weight_size = OM_UNKNOWN,
                                  .fifo_size = OM_UNKNOWN,
                                  .n_operators = OM_UNKNOWN,
                                  .n_models = 1};
  file->graphs = g_hash_table_new(g_str_hash, g_str_equal);
  file->cache = g_new0(OmFileCache, 1);
  pthread_mutex_init(&file->cache->lock, NULL);
  file->cache->arena = om_arena_new();
  file->cache->external =
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
  return file;
}

OmFile *om_file_ref(OmFile *file)
{
  return g_atomic_rc_box_acquire(file);
}

static void file_clear(gpointer data)
{
  OmFile *file = data;
  g_clear_pointer(&file->cache->kernels, g_hash_table_unref);
  g_clear_pointer(&file->cache->binaries, g_array_unref);
  g_clear_pointer(&file->cache->tasks, g_array_unref);
  g_hash_table_unref(file->cache->external);
  om_arena_free(file->cache->arena);
  pthread_mutex_destroy(&file->cache->lock);
  g_free(file->cache);
  g_hash_table_unref(file->graphs);
  om_model_info_free(file->info);
  om_container_clear(&file->container);
  om_arena_free(file->arena);
  g_free(file->path);
  g_bytes_unref(file->bytes);
}

void om_file_unref(OmFile *file)
{
  if (file)
    g_atomic_rc_box_release_full(file, file_clear);
}

typedef struct {
  const Om__GraphDef *graph;
  guint submodel; /* 0 if none compiled it */
} GraphPlace;

static void index_graphs(OmFile *file, guint model)
{
  for (size_t i = 0; i < file->models[model]->n_graph; i++) {
    GraphPlace place = {file->models[model]->graph[i], model};
    g_hash_table_replace(file->graphs, place.graph->name, om_arena_copy(file->arena, &place, sizeof place));
  }
}

const Om__GraphDef *om_file_find_graph(const OmFile *file, const char *name, guint *model)
{
  const GraphPlace *place = g_hash_table_lookup(file->graphs, name);
  if (place && place->submodel)
    *model = place->submodel;
  return place ? place->graph : NULL;
}

Om__ModelDef *om_file_unpack_model(const OmFile *file, guint model, OmArena *arena, GError **error)
{
  OmCursor packed = om_file_partition(file, model, OM_PARTITION_MODEL);
  Om__ModelDef *def = om_message_unpack(arena, &om__model_def__descriptor, packed.at, packed.left,
                                        "the model's graph", error);
  if (def && !def->n_graph) {
    om_fail(error, OM_ERROR_INVALID, "the container holds no graph; compile or convert the model again");
    return NULL;
  }
  return def;
}

static gboolean read_models(OmFile *file, GError **error)
{
  guint count = file->container.n_models;
  file->models = om_arena_alloc(file->arena, count * sizeof *file->models);
  for (guint i = 0; i < count; i++) {
    if (!(file->models[i] = om_file_unpack_model(file, i, file->arena, error)))
      return FALSE;
    index_graphs(file, i);
  }
  const Om__ModelDef *root = file->models[0];
  gboolean one_dictionary = om_attr_get_int(OM_ATTR(root->graph[0], "_dynamic_shape_partitioned"), FALSE) &&
                            OM_ATTR(root, "attr_name_enum");
  if (one_dictionary)
    return om_attr_expand(file->arena, file->models, count, error);
  for (guint i = 0; i < count; i++)
    if (!om_attr_expand(file->arena, &file->models[i], 1, error))
      return FALSE;
  return TRUE;
}

static const char *model_text(OmFile *file, const char *name)
{
  return om_text_from_file(file->arena, om_attr_get_string(OM_ATTR(file->models[0], name), NULL), G_MAXSSIZE);
}

static gboolean describe_models(OmFile *file, GError **error)
{
  if (!read_models(file, error))
    return FALSE;
  const Om__ModelDef *root = file->models[0];
  OmFileSummary *summary = &file->summary;
  if (*root->name)
    summary->name = om_text_from_file(file->arena, root->name, G_MAXSSIZE);
  summary->soc = model_text(file, "soc_version");
  if (g_strcmp0(summary->soc, OM_PORTABLE_SOC) == 0)
    summary->soc = NULL;
  summary->compiler_version = model_text(file, "atc_version");
  int64_t version = om_attr_get_int(OM_ATTR(root, OM_PORTABLE_ATTRIBUTE), 0);
  summary->portable_version = (int)CLAMP(version, 0, G_MAXINT);
  if (version > OM_PORTABLE_VERSION)
    summary->obstacle = "this model was converted by a newer gst-om; upgrade, or convert it again";
  summary->work_size = MAX(om_attr_get_int(OM_ATTR(root, "memory_size"), OM_UNKNOWN), OM_UNKNOWN);
  summary->n_operators = (int64_t)root->graph[0]->n_op;
  summary->weight_size = 0;
  for (guint i = 0; i < summary->n_models; i++)
    summary->weight_size += (int64_t)om_file_partition(file, i, OM_PARTITION_WEIGHTS).left;
  return om_file_describe_graph(file, error);
}

static guint count_partitions(const OmFileSummary *summary, guint type)
{
  guint count = 0;
  for (guint i = 0; i < summary->n_partitions; i++)
    count += summary->partitions[i].type == type;
  return count;
}

static gboolean describe_container(OmFile *file, GError **error)
{
  gsize size;
  const guint8 *data = g_bytes_get_data(file->bytes, &size);
  OmContainer *container = &file->container;
  om_container_clear(container);
  if (!om_container_read(container, data, size, error))
    return FALSE;
  OmFileSummary *summary = &file->summary;
  g_autofree char *name = om_container_dup_name(container);
  summary->name = *name ? om_text_from_file(file->arena, name, G_MAXSSIZE) : NULL;
  summary->kind = container->kind;
  summary->n_models = container->n_models;
  summary->n_partitions = container->partitions->len;
  summary->partitions = (const OmPartition *)container->partitions->data;

  if (container->kind == OM_FILE_NANO)
    return om_file_describe_nano(file, error);
  if (container->kind != OM_FILE_BUNDLE && container->kind != OM_FILE_FLOW)
    return describe_models(file, error);
  gboolean bundle = container->kind == OM_FILE_BUNDLE;
  summary->n_models =
      count_partitions(summary, bundle ? OM_PARTITION_BUNDLE_MEMBER : OM_PARTITION_FLOW_MEMBER);
  file->info = om_model_info_new(0, 0);
  return TRUE;
}

static gboolean starts_with(GBytes *bytes, const char magic[4])
{
  return g_bytes_get_size(bytes) >= 4 && memcmp(g_bytes_get_data(bytes, NULL), magic, 4) == 0;
}

gboolean om_file_recognise(GBytes *bytes)
{
  return om_container_recognise(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)) ||
         starts_with(bytes, "PICO");
}

OmFile *om_file_parse(GBytes *bytes, const char *path, GError **error)
{
  if (!om_file_recognise(bytes)) {
    if (starts_with(bytes, "PK\3\4"))
      om_fail(
          error, OM_ERROR_UNSUPPORTED,
          "this is a ZIP archive, such as an OM2 package or a PyTorch checkpoint; use an .om or ONNX file");
    else if (starts_with(bytes, "vers"))
      om_fail(error, OM_ERROR_INVALID,
              "this is text, perhaps a Git LFS pointer; fetch the model itself with \"git lfs pull\"");
    else
      om_fail(error, OM_ERROR_INVALID, "the file is %s; use an .om or ONNX file",
              g_bytes_get_size(bytes) ? "not a model in any known format" : "empty");
    return NULL;
  }
  g_autoptr(OmFile) file = om_file_alloc(bytes, path);
  if (!(starts_with(bytes, "PICO") ? om_file_describe_svp : describe_container)(file, error))
    return NULL;
  if (obstacles[file->summary.kind])
    file->summary.obstacle = obstacles[file->summary.kind];
  return g_steal_pointer(&file);
}

const OmFileSummary *om_file_get_summary(const OmFile *file)
{
  return &file->summary;
}

const OmModelInfo *om_file_get_info(const OmFile *file)
{
  return file->info;
}

size_t om_file_get_partition_size(const OmFile *file, OmPartitionType type)
{
  return om_file_partition(file, 0, type).left;
}

GBytes *om_file_slice(const OmFile *file, const guint8 *data, size_t size)
{
  const guint8 *start = g_bytes_get_data(file->bytes, NULL);
  return g_bytes_new_from_bytes(file->bytes, size ? data - start : 0, size);
}

OmFile *om_file_open_member(const OmFile *file, guint index, GError **error)
{
  guint seen = 0;
  for (guint i = 0; file->summary.kind == OM_FILE_BUNDLE && i < file->summary.n_partitions; i++) {
    const OmPartition *partition = &file->summary.partitions[i];
    if (partition->type == OM_PARTITION_BUNDLE_MEMBER && seen++ == index) {
      g_autoptr(GBytes) member = om_file_slice(file, partition->data, partition->size);
      return om_file_parse(member, file->path, error);
    }
  }
  om_fail(error, OM_ERROR_SETTINGS, "there is no member %u, since the file bundles %u models", index, seen);
  return NULL;
}
