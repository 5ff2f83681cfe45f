/* Protobuf messages from files that nobody vouches for. They live in an arena and are freed with it, never
 * one by one. Thread-safety: one thread at a time may allocate from an arena. */
#pragma once

#include <om/error.h>
#include <protobuf-c/protobuf-c.h>

#define OM_MAX_MESSAGE_DEPTH 100
/* What unpacking may take beyond the size of the input. */
#define OM_MAX_MESSAGE_OVERHEAD ((size_t)512 << 20)

typedef struct OmArena OmArena;

OmArena *om_arena_new(void);
void om_arena_free(OmArena *arena);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmArena, om_arena_free)

/* Zeroed, and aligned to 16 bytes. */
gpointer om_arena_alloc(OmArena *arena, size_t size);
/* The copy is followed by a zero byte. */
gpointer om_arena_copy(OmArena *arena, const void *data, size_t size);
char *om_arena_printf(OmArena *arena, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* As protobuf_c_message_unpack(), but within the limits above. The message does not point into @data. Every
 * `bytes` field that is not empty is aligned to 16 bytes and followed by a zero byte. @what names the message
 * in errors: "the ONNX model". */
gpointer om_message_unpack(OmArena *arena, const ProtobufCMessageDescriptor *descriptor, const void *data,
                           size_t size, const char *what, GError **error);
/* Counts @size more bytes against that limit, for what a message stands for but does not hold itself. */
gboolean om_arena_charge(OmArena *arena, size_t size, const char *what, GError **error);
ProtobufCBinaryData om_message_pack(OmArena *arena, const void *message);
gpointer om_message_new(OmArena *arena, const ProtobufCMessageDescriptor *descriptor);

/* Steps @span over its first field, and gives that field's @payload unless it is a varint. FALSE for damage.
 */
gboolean om_wire_take_field(ProtobufCBinaryData *span, uint64_t *tag, ProtobufCBinaryData *payload);

/* Makes room for one more item. The capacity is implied by @count, so @items must have come from here. */
gpointer om_arena_grow(OmArena *arena, gpointer items, size_t count, size_t item_size);

/* Appends to a repeated field that was empty or has only been filled by this macro. */
#define OM_APPEND(arena, message, field, ...)                                                                \
  G_STMT_START                                                                                               \
  {                                                                                                          \
    __typeof__(*(message)->field) appended = (__VA_ARGS__);                                                  \
    (message)->field = om_arena_grow(arena, (message)->field, (message)->n_##field, sizeof appended);        \
    (message)->field[(message)->n_##field++] = appended;                                                     \
  }                                                                                                          \
  G_STMT_END
