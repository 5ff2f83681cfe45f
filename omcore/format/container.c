#include "format/container.h"

#include "format/bytes.h"

/* Offsets in the header. A version 1 header has no model count, so its later fields come 4 bytes earlier. */
enum {
  AT_HEADER_SIZE = 4,
  AT_VERSION = 8,
  AT_LENGTH32 = 76,
  AT_ENCRYPTED = 80,
  AT_MODEL_TYPE = 82,
  AT_NAME = 84,
  AT_IR_VERSION = 152,
  AT_MODEL_COUNT = 156,
  AT_PLATFORM_VERSION = 160,
  AT_PLATFORM_TYPE = 180,
  AT_LENGTH64 = 184,
  AT_UNKNOWN_SHAPE = 193,
  NAME_SIZE = 32,
};
enum { VERSION_1 = 0x10000000, VERSION_2 = 0x20000000 };
enum { TYPE_FLOW = 3, TYPE_MOBILE = 4, TYPE_BUNDLE = 5 };
enum { NANO_ALIGNMENT = 8 };

static const char *partition_name(OmFileKind kind, guint type)
{
  static const char *const standard[] = {
      [OM_PARTITION_MODEL] = "graph",
      [OM_PARTITION_WEIGHTS] = "weights",
      [OM_PARTITION_TASKS] = "tasks",
      [OM_PARTITION_CORE_KERNELS] = "AI Core kernels",
      [OM_PARTITION_CPU_KERNELS] = "custom CPU kernels",
      [OM_PARTITION_LIBRARIES] = "host libraries",
      [OM_PARTITION_FLOW] = "I/O table",
      [OM_PARTITION_FLOW_MEMBER] = "flow member",
      [OM_PARTITION_IO_TABLE] = "I/O table",
      [OM_PARTITION_STATIC_TASKS] = "static tasks",
      [OM_PARTITION_DYNAMIC_TASKS] = "dynamic tasks",
      [OM_PARTITION_TASK_ARGUMENTS] = "task arguments",
      [OM_PARTITION_TILING] = "tiling",
      [OM_PARTITION_NANO_MODEL] = "model description",
      [OM_PARTITION_LITE_TASKS] = "task queue",
      [OM_PARTITION_LITE_ARGUMENTS] = "kernel arguments",
      [OM_PARTITION_NANO_FIFOS] = "FIFO sizes",
      [OM_PARTITION_BUNDLE_MEMBER] = "bundle member",
      [OM_PARTITION_BUNDLE_VARIABLES] = "variable size",
      [OM_PARTITION_CUSTOM_OPERATORS] = "custom operators",
  };
  static const char *const mobile[] = {"graph",      "weights",    "compiled targets",
                                       "task graph", "signature",  "configuration",
                                       "AIPP",       "encryption", "weight info"};
  if (kind == OM_FILE_KIRIN)
    return type < G_N_ELEMENTS(mobile) ? mobile[type] : "unknown";
  if (kind == OM_FILE_FLOW && type == OM_PARTITION_FLOW)
    return "flow";
  return type < G_N_ELEMENTS(standard) && standard[type] ? standard[type] : "unknown";
}

static gboolean is_version_1(const guint8 *header)
{
  return om_load(header + AT_VERSION, 4) == VERSION_1;
}

static gboolean is_bundle(const guint8 *header)
{
  return header[AT_MODEL_TYPE] == TYPE_BUNDLE && !is_version_1(header);
}

static guint64 length64(const guint8 *header)
{
  return is_version_1(header) ? 0 : om_load(header + AT_LENGTH64, 8);
}

/* Of each field in a partition table. */
static int table_width(const guint8 *header)
{
  gboolean flow = !is_version_1(header) && header[AT_MODEL_TYPE] == TYPE_FLOW;
  return length64(header) || flow || is_bundle(header) ? 8 : 4;
}

gboolean om_container_recognise(const guint8 *data, size_t size)
{
  /* The vendor leaves a bundle's magic at zero. */
  return (size >= 4 && memcmp(data, "IMOD", 4) == 0) ||
         (size >= OM_HEADER_SIZE && om_load(data, 4) == 0 && is_bundle(data));
}

static OmFileKind header_kind(const guint8 *header)
{
  if (is_version_1(header))
    return header[AT_MODEL_TYPE] ? OM_FILE_KIRIN : OM_FILE_STANDARD;
  if (is_bundle(header))
    return OM_FILE_BUNDLE;
  if (header[AT_MODEL_TYPE] == TYPE_FLOW)
    return OM_FILE_FLOW;
  gboolean several = om_load(header + AT_MODEL_COUNT, 4) > 1 || header[AT_UNKNOWN_SHAPE] == 1;
  return several ? OM_FILE_UNKNOWN_SHAPE : OM_FILE_STANDARD;
}

static gboolean check_header(const guint8 *header, size_t size, GError **error)
{
  if (size < OM_HEADER_SIZE)
    return om_fail(error, OM_ERROR_INVALID,
                   "the file is cut short inside its header; copy or download it again");
  guint version = om_load(header + AT_VERSION, 4);
  if (version != VERSION_1 && version != VERSION_2 && !is_bundle(header))
    return om_fail(error, OM_ERROR_UNSUPPORTED,
                   "the container's version, 0x%x, is not known; the file is damaged or needs a newer gst-om",
                   version);
  if (header[AT_ENCRYPTED])
    return om_fail(error, OM_ERROR_UNSUPPORTED, "the model is encrypted; ask its author for a plain copy");
  guint64 stated = length64(header) ? length64(header) : om_load(header + AT_LENGTH32, 4);
  stated += is_bundle(header) ? 0 : OM_HEADER_SIZE;
  if (stated != size)
    return om_fail(error, OM_ERROR_INVALID,
                   "the file is %s: it has %zu bytes where its header says %" G_GUINT64_FORMAT
                   "; copy or download it again",
                   stated > size ? "cut short" : "too long", size, stated);
  return TRUE;
}

typedef struct {
  guint type;
  guint64 offset, size;
} Entry;

static Entry read_entry(OmCursor *table, int width)
{
  Entry entry = {.type = (guint32)om_cursor_read(table, width)};
  entry.offset = om_cursor_read(table, width);
  entry.size = om_cursor_read(table, width);
  return entry;
}

static gboolean table_has(OmCursor table, int width, guint type)
{
  while (table.left)
    if (read_entry(&table, width).type == type)
      return TRUE;
  return FALSE;
}

/* The vendor's loader for these kinds adds up the sizes and ignores the offsets. */
static gboolean is_back_to_back(OmFileKind kind)
{
  return kind == OM_FILE_STANDARD || kind == OM_FILE_UNKNOWN_SHAPE;
}

static gboolean read_table(OmContainer *container, guint model, OmCursor *rest, GError **error)
{
  int width = table_width(container->header);
  OmCursor from_table = *rest;
  guint count = (guint32)om_cursor_read(rest, width);
  OmCursor table = om_cursor_take(rest, (guint64)count * 3 * width);
  if (table.overrun || count == 0)
    return om_fail(error, OM_ERROR_INVALID,
                   "the partition table is damaged; copy or download the file again");
  if (count > OM_MAX_PARTITIONS)
    return om_fail(error, OM_ERROR_LIMIT, "a table lists %u partitions, past the limit of %d", count,
                   OM_MAX_PARTITIONS);
  if (container->kind == OM_FILE_STANDARD && table_has(table, width, OM_PARTITION_NANO_MODEL))
    container->kind = OM_FILE_NANO;

  OmCursor base = container->kind == OM_FILE_BUNDLE ? from_table : *rest;
  guint64 total = 0;
  while (table.left) {
    Entry entry = read_entry(&table, width);
    OmCursor content = is_back_to_back(container->kind) ? om_cursor_take(rest, entry.size)
                                                        : om_cursor_range(base, entry.offset, entry.size);
    OmPartition partition = {model, entry.type, partition_name(container->kind, entry.type), content.at,
                             content.left};
    /* Overlapping partitions would let a small file ask for any amount of work. */
    total += content.left;
    if (content.overrun || total > base.left)
      return om_fail(error, OM_ERROR_INVALID,
                     "partition %u (%s) reaches past the end of the file; copy or download it again",
                     entry.type, partition.name);
    g_array_append_val(container->partitions, partition);
  }
  return TRUE;
}

gboolean om_container_read(OmContainer *container, const guint8 *data, size_t size, GError **error)
{
  *container = (OmContainer){.n_models = 1, .partitions = g_array_new(FALSE, FALSE, sizeof(OmPartition))};
  if (!check_header(data, size, error))
    return FALSE;
  memcpy(container->header, data, OM_HEADER_SIZE);
  container->kind = header_kind(data);
  if (container->kind == OM_FILE_UNKNOWN_SHAPE)
    container->n_models = MAX(om_load(data + AT_MODEL_COUNT, 4), 1);
  if (container->n_models > OM_MAX_MODELS)
    return om_fail(error, OM_ERROR_LIMIT, "the file claims %u models, past the limit of %d",
                   container->n_models, OM_MAX_MODELS);

  OmCursor rest = {data + OM_HEADER_SIZE, size - OM_HEADER_SIZE};
  for (guint model = 0; model < container->n_models; model++)
    if (!read_table(container, model, &rest, error))
      return FALSE;
  if (is_back_to_back(container->kind) && rest.left)
    return om_fail(error, OM_ERROR_INVALID,
                   "%zu bytes follow the last partition, so the file is damaged; copy or download it again",
                   rest.left);
  return TRUE;
}

void om_container_init(OmContainer *container, OmFileKind kind, const char *name)
{
  *container = (OmContainer){
      .kind = kind, .n_models = 1, .partitions = g_array_new(FALSE, FALSE, sizeof(OmPartition))};
  guint8 *header = container->header;
  gboolean mobile = kind == OM_FILE_KIRIN;
  int shift = mobile ? 4 : 0;
  g_strlcpy((char *)header, "IMOD", 5);
  om_store(header + AT_HEADER_SIZE, 4, OM_HEADER_SIZE);
  om_store(header + AT_VERSION, 4, mobile ? VERSION_1 : VERSION_2);
  header[AT_MODEL_TYPE] = mobile ? TYPE_MOBILE : kind == OM_FILE_BUNDLE ? TYPE_BUNDLE : 0;
  g_strlcpy((char *)header + AT_NAME, name, NAME_SIZE);
  om_store(header + AT_IR_VERSION, 4, OM_IR_VERSION);
  g_strlcpy((char *)header + AT_PLATFORM_VERSION - shift, OM_PLATFORM_VERSION, sizeof OM_PLATFORM_VERSION);
  header[AT_PLATFORM_TYPE - shift] = 1;
  if (!mobile) {
    /* Any length here chooses the wide table; the true one is filled in on writing. */
    om_store(header + AT_LENGTH64, 8, 1);
    header[AT_UNKNOWN_SHAPE] = kind == OM_FILE_UNKNOWN_SHAPE;
  }
}

void om_container_clear(OmContainer *container)
{
  g_clear_pointer(&container->partitions, g_array_unref);
}

char *om_container_dup_name(const OmContainer *container)
{
  const char *name = (const char *)container->header + AT_NAME;
  return g_utf8_make_valid(name, (gssize)strnlen(name, NAME_SIZE));
}

static const OmPartition *partition_at(const OmContainer *container, guint index)
{
  return &g_array_index(container->partitions, OmPartition, index);
}

/* The index of the first partition of @model, or of the next model that has one. */
static guint first_of_model(const OmContainer *container, guint model)
{
  guint low = 0, high = container->partitions->len;
  while (low < high) {
    guint middle = low + (high - low) / 2;
    if (partition_at(container, middle)->model < model)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

const OmPartition *om_container_find(const OmContainer *container, guint model, guint type)
{
  for (guint i = first_of_model(container, model), end = first_of_model(container, model + 1); i < end; i++)
    if (partition_at(container, i)->type == type)
      return partition_at(container, i);
  return NULL;
}

void om_container_add(OmContainer *container, guint model, guint type, const void *data, size_t size)
{
  /* A phone's loader expects the weights partition even when they are in another file. */
  if (!size && container->kind != OM_FILE_KIRIN)
    return;
  OmPartition partition = {model, type, partition_name(container->kind, type), data, size};
  g_array_insert_val(container->partitions, first_of_model(container, model + 1), partition);
}

static void write_model(GString *out, const OmContainer *container, guint model)
{
  int width = table_width(container->header);
  guint first = first_of_model(container, model), end = first_of_model(container, model + 1);
  guint64 alignment = container->kind == OM_FILE_NANO ? NANO_ALIGNMENT : 1;
  guint64 offset = container->kind == OM_FILE_BUNDLE ? (guint64)width * (1 + 3 * (end - first)) : 0;
  om_put(out, width, end - first);
  for (guint i = first; i < end; i++) {
    const OmPartition *partition = partition_at(container, i);
    om_put(out, width, partition->type);
    om_put(out, width, offset);
    om_put(out, width, partition->size);
    offset += om_round_up(partition->size, alignment);
  }
  for (guint i = first; i < end; i++) {
    const OmPartition *partition = partition_at(container, i);
    om_put_bytes(out, partition->data, partition->size);
    om_put_zeros(out, om_round_up(partition->size, alignment) - partition->size);
  }
}

GBytes *om_container_write(const OmContainer *container, GError **error)
{
  guint64 most = OM_HEADER_SIZE + (guint64)container->n_models * 8;
  for (guint i = 0; i < container->partitions->len; i++)
    most += 3 * 8 + partition_at(container, i)->size + NANO_ALIGNMENT;
  guint64 limit = table_width(container->header) == 8 ? OM_MAX_FILE_BYTES : (guint64)1 << 32;
  if (most >= limit) {
    om_fail(error, OM_ERROR_LIMIT, "the file would be past this format's limit of %d GiB",
            (int)(limit >> 30));
    return NULL;
  }

  gboolean bundle = container->kind == OM_FILE_BUNDLE;
  GString *out = g_string_sized_new(most);
  om_put_bytes(out, container->header, OM_HEADER_SIZE);
  for (guint model = 0; model < container->n_models; model++)
    write_model(out, container, model);

  guint8 *header = (guint8 *)out->str;
  guint64 length = out->len - (bundle ? 0 : OM_HEADER_SIZE);
  if (length64(header))
    om_store(header + AT_LENGTH64, 8, length);
  if (!length64(header) || om_load(header + AT_LENGTH32, 4))
    om_store(header + AT_LENGTH32, 4, length);
  if (!is_version_1(header))
    om_store(header + AT_MODEL_COUNT, 4, bundle ? container->partitions->len - 1 : container->n_models);
  return g_string_free_to_bytes(out);
}
