#include "golden.h"

#include "support.h"

#include <om/npy.h>

OmTensor *test_load_golden(const char *folder, const char *model, const char *side, guint index)
{
  g_autoptr(GError) error = NULL;
  g_autofree char *path = test_data_path("%s/%s/%s_%u.npy", folder, model, side, index);
  OmTensor *tensor = om_npy_load(path, &error);
  g_assert_no_error(error);
  return tensor;
}
