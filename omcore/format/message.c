#include "format/message.h"

#include <string.h>

enum { ALIGNMENT = 16, BLOCK_SIZE = 64 << 10 };

/* Smaller allocations share blocks. The fuzzing build sets 0, so that the sanitizer sees where each ends. */
#ifndef OM_ARENA_SMALL
#define OM_ARENA_SMALL (BLOCK_SIZE / 8)
#endif

struct OmArena {
  GPtrArray *blocks;
  guint8 *next;
  size_t left;
  size_t charged; /* bytes, over all messages */
  size_t allowed;
  gboolean exhausted;
};

OmArena *om_arena_new(void)
{
  OmArena *arena = g_new0(OmArena, 1);
  arena->blocks = g_ptr_array_new_with_free_func(g_free);
  arena->allowed = OM_MAX_MESSAGE_OVERHEAD;
  return arena;
}

void om_arena_free(OmArena *arena)
{
  if (!arena)
    return;
  g_ptr_array_unref(arena->blocks);
  g_free(arena);
}

static gpointer arena_add_block(OmArena *arena, size_t size)
{
  gpointer block = g_try_malloc0(size);
  if (block)
    g_ptr_array_add(arena->blocks, block);
  return block;
}

/* Always leaves a spare byte, which ends the text in a `bytes` field. */
static size_t padded(size_t size)
{
  return (size + ALIGNMENT) & ~(size_t)(ALIGNMENT - 1);
}

static gpointer arena_try_alloc(OmArena *arena, size_t size)
{
  if (size + 1 > OM_ARENA_SMALL)
    return arena_add_block(arena, size + 1);
  size = padded(size);
  if (size > arena->left) {
    guint8 *block = arena_add_block(arena, BLOCK_SIZE);
    if (!block)
      return NULL;
    arena->next = block;
    arena->left = BLOCK_SIZE;
  }
  arena->next += size;
  arena->left -= size;
  return arena->next - size;
}

gpointer om_arena_alloc(OmArena *arena, size_t size)
{
  gpointer memory = arena_try_alloc(arena, size);
  if (!memory)
    g_error("failed to allocate %zu bytes", size);
  return memory;
}

gpointer om_arena_copy(OmArena *arena, const void *data, size_t size)
{
  gpointer copy = om_arena_alloc(arena, size);
  return size ? memcpy(copy, data, size) : copy;
}

char *om_arena_printf(OmArena *arena, const char *format, ...)
{
  va_list args;
  va_start(args, format);
  char *text = g_strdup_vprintf(format, args);
  va_end(args);
  g_ptr_array_add(arena->blocks, text);
  return text;
}

gpointer om_arena_grow(OmArena *arena, gpointer items, size_t count, size_t item_size)
{
  if (count & (count - 1))
    return items;
  gpointer grown = om_arena_alloc(arena, MAX(2 * count, 1) * item_size);
  return count ? memcpy(grown, items, count * item_size) : grown;
}

static gboolean take_varint(ProtobufCBinaryData *span, uint64_t *value)
{
  *value = 0;
  for (int shift = 0; shift < 70 && span->len; shift += 7) {
    uint8_t byte = *span->data++;
    span->len--;
    *value |= (uint64_t)(byte & 0x7F) << shift;
    if (byte < 0x80)
      return TRUE;
  }
  return FALSE;
}

gboolean om_wire_take_field(ProtobufCBinaryData *span, uint64_t *tag, ProtobufCBinaryData *payload)
{
  uint64_t length = 0;
  if (!take_varint(span, tag) || *tag > G_MAXUINT32)
    return FALSE;
  switch (*tag & 7) {
  case PROTOBUF_C_WIRE_TYPE_VARINT:
    return take_varint(span, &length);
  case PROTOBUF_C_WIRE_TYPE_64BIT:
    length = 8;
    break;
  case PROTOBUF_C_WIRE_TYPE_32BIT:
    length = 4;
    break;
  default:
    if ((*tag & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || !take_varint(span, &length))
      return FALSE;
  }
  if (length > span->len)
    return FALSE;
  *payload = (ProtobufCBinaryData){length, span->data};
  *span = (ProtobufCBinaryData){span->len - length, span->data + length};
  return TRUE;
}

typedef enum { WIRE_SOUND, WIRE_DAMAGED, WIRE_TOO_DEEP } WireState;

/* Walks the fields that protobuf-c would recurse into, since it has no bound of its own. */
static WireState check_wire(const ProtobufCMessageDescriptor *descriptor, ProtobufCBinaryData span, int depth)
{
  WireState state = depth > OM_MAX_MESSAGE_DEPTH ? WIRE_TOO_DEEP : WIRE_SOUND;
  while (span.len && state == WIRE_SOUND) {
    uint64_t tag;
    ProtobufCBinaryData payload;
    if (!om_wire_take_field(&span, &tag, &payload))
      return WIRE_DAMAGED;
    if ((tag & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
      continue;
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(descriptor, tag >> 3);
    if (field && field->type == PROTOBUF_C_TYPE_MESSAGE)
      state = check_wire(field->descriptor, payload, depth + 1);
  }
  return state;
}

static gboolean refuse_size(const char *what, GError **error)
{
  return om_fail(error, OM_ERROR_LIMIT,
                 "%s needs more memory than there is, or than its own size plus %zu MiB", what,
                 OM_MAX_MESSAGE_OVERHEAD >> 20);
}

gboolean om_arena_charge(OmArena *arena, size_t size, const char *what, GError **error)
{
  arena->charged += size;
  return arena->charged <= arena->allowed || refuse_size(what, error);
}

static void *unpack_alloc(void *data, size_t size)
{
  OmArena *arena = data;
  void *memory = om_arena_charge(arena, padded(size), "", NULL) ? arena_try_alloc(arena, size) : NULL;
  arena->exhausted |= !memory;
  return memory;
}

static void unpack_free(void *data, void *memory)
{
}

gpointer om_message_unpack(OmArena *arena, const ProtobufCMessageDescriptor *descriptor, const void *data,
                           size_t size, const char *what, GError **error)
{
  if (!size)
    return om_message_new(arena, descriptor);
  WireState state = check_wire(descriptor, (ProtobufCBinaryData){size, (uint8_t *)data}, 1);
  arena->allowed += size;
  ProtobufCAllocator allocator = {unpack_alloc, unpack_free, arena};
  gpointer message =
      state == WIRE_SOUND ? protobuf_c_message_unpack(descriptor, &allocator, size, data) : NULL;
  if (message)
    return message;
  if (state == WIRE_TOO_DEEP)
    om_fail(error, OM_ERROR_LIMIT, "%s is nested past the limit of %d levels", what, OM_MAX_MESSAGE_DEPTH);
  else if (arena->exhausted)
    refuse_size(what, error);
  else
    om_fail(error, OM_ERROR_INVALID, "%s is damaged or cut short; copy or download the file again", what);
  return NULL;
}

ProtobufCBinaryData om_message_pack(OmArena *arena, const void *message)
{
  guint8 *data = om_arena_alloc(arena, protobuf_c_message_get_packed_size(message));
  return (ProtobufCBinaryData){protobuf_c_message_pack(message, data), data};
}

gpointer om_message_new(OmArena *arena, const ProtobufCMessageDescriptor *descriptor)
{
  gpointer message = om_arena_alloc(arena, descriptor->sizeof_message);
  protobuf_c_message_init(descriptor, message);
  return message;
}
