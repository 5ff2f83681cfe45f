/* Which input or output of one form of a network is which of another. */
#pragma once

#include <om/info.h>

/* For each of @to, its counterpart among @from: by name if that pairs them all, and else by position. The
 * vendor's compiler puts a node and a port before a name, as in "node:0:name".
 * Returns: (transfer full): @count indices */
guint *om_pair_tensors(const OmTensorInfo *to, const OmTensorInfo *from, guint count);
