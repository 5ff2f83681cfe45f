#include "base/pairing.h"

#include <string.h>

static gboolean ends_in_name(const char *text, const char *name)
{
  size_t before = strlen(text) - strlen(name);
  return g_str_has_suffix(text, name) && (before == 0 || text[before - 1] == ':');
}

static gboolean pair_by_name(const OmTensorInfo *to, const OmTensorInfo *from, guint count, guint *pairs)
{
  g_autofree gboolean *taken = g_new0(gboolean, count);
  for (guint i = 0; i < count; i++) {
    guint matches = 0;
    for (guint k = 0; k < count; k++)
      if (ends_in_name(to[i].name, from[k].name) || ends_in_name(from[k].name, to[i].name)) {
        pairs[i] = k;
        matches++;
      }
    if (matches != 1 || taken[pairs[i]])
      return FALSE;
    taken[pairs[i]] = TRUE;
  }
  return TRUE;
}

guint *om_pair_tensors(const OmTensorInfo *to, const OmTensorInfo *from, guint count)
{
  guint *pairs = g_new0(guint, count);
  if (!pair_by_name(to, from, count, pairs))
    for (guint i = 0; i < count; i++)
      pairs[i] = i;
  return pairs;
}
