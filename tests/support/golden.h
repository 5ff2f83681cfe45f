/* The inputs and expected outputs that come with the shared models. */
#pragma once

#include <om/tensor.h>

/* Loads @folder/@model/@side_@index.npy from the shared data, which the test has found to be there.
 * @side: "input" or "output"
 * Returns: (transfer full) */
OmTensor *test_load_golden(const char *folder, const char *model, const char *side, guint index);
