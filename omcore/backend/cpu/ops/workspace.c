#include "backend/cpu/ops/workspace.h"

#include "base/tensor.h"

typedef struct {
  OmTensor *bytes; /* (nullable) */
  size_t counted;
} Block;

struct OmWorkspace {
  GArray *blocks; /* Block */
  size_t held;
};

static void block_clear(gpointer block)
{
  om_tensor_unref(((Block *)block)->bytes);
}

OmWorkspace *om_workspace_new(size_t held)
{
  OmWorkspace *workspace = g_new(OmWorkspace, 1);
  *workspace = (OmWorkspace){g_array_new(FALSE, TRUE, sizeof(Block)), held};
  g_array_set_clear_func(workspace->blocks, block_clear);
  return workspace;
}

void om_workspace_free(OmWorkspace *workspace)
{
  g_array_unref(workspace->blocks);
  g_free(workspace);
}

gboolean om_workspace_check_room(const OmWorkspace *workspace, size_t size, GError **error)
{
  return workspace->held + size <= OM_MAX_FRAME_BYTES ||
         om_fail(error, OM_ERROR_LIMIT,
                 "the working memory of one frame is past the limit of %zu MiB; use a smaller input size",
                 OM_MAX_FRAME_BYTES >> 20);
}

gboolean om_workspace_count(OmWorkspace *workspace, size_t *counted, size_t size, GError **error)
{
  if (size <= *counted)
    return TRUE;
  if (!om_workspace_check_room(workspace, size - *counted, error))
    return FALSE;
  workspace->held += size - *counted;
  *counted = size;
  return TRUE;
}

void *om_workspace_get_block(OmWorkspace *workspace, guint index, size_t count, size_t element_size,
                             GError **error)
{
  if (index == workspace->blocks->len)
    g_array_set_size(workspace->blocks, index + 1);
  Block *block = &g_array_index(workspace->blocks, Block, index);
  const OmShape *shape = OM_SHAPE((int64_t)MIN(count, G_MAXINT64), (int64_t)MIN(element_size, G_MAXINT64));
  size_t size = 0;
  if (!om_tensor_measure(OM_TYPE_UINT8, shape, &size, error) ||
      !om_workspace_count(workspace, &block->counted, size, error))
    return NULL;
  if (!block->bytes || om_tensor_size(block->bytes) < size) {
    om_tensor_unref(block->bytes);
    block->bytes = om_tensor_new(OM_TYPE_UINT8, shape, error);
  }
  return block->bytes ? block->bytes->data : NULL;
}
