/* The memory that calls take as they run, beyond what a plan lays out for them. Calls that run one after
 * another share a workspace: the same scratch blocks, and one count against the limit.
 * Thread-safety: one call at a time. */
#pragma once

#include <glib.h>

/* For everything that one frame holds. */
#define OM_MAX_FRAME_BYTES ((size_t)4 << 30)

typedef struct OmWorkspace OmWorkspace;

/* @held: the bytes that the frame has taken already. */
OmWorkspace *om_workspace_new(size_t held);
void om_workspace_free(OmWorkspace *workspace);

/* Fails if @size more bytes would be past the limit. */
gboolean om_workspace_check_room(const OmWorkspace *workspace, size_t size, GError **error);
/* Raises *@counted, the size of something that stays allocated, to @size if that is larger and has room. */
gboolean om_workspace_count(OmWorkspace *workspace, size_t *counted, size_t size, GError **error);
/* Block number @index, with room for @count elements and undefined contents. Ask for the blocks in order.
 * Returns: (transfer none) (nullable) */
void *om_workspace_get_block(OmWorkspace *workspace, guint index, size_t count, size_t element_size,
                             GError **error);
