#include "backend/cpu/memory.h"
#include "base/tensor.h"

#include <string.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

/* On both sides of where huge pages begin and end, and going down as well as up. */
static const size_t sizes[] = {0, 100, (2 << 20) - OM_TENSOR_SLACK, 4096, 600000, 3 << 20, 8};

static void check_bounds(char *block, size_t size)
{
  g_assert_cmpuint((uintptr_t)block % 64, ==, 0);
  memset(block, 1, size + OM_TENSOR_SLACK);
#ifdef __SANITIZE_ADDRESS__
  g_assert_true(__asan_address_is_poisoned(block - 1));
  g_assert_true(__asan_address_is_poisoned(block + size + OM_TENSOR_SLACK));
#endif
}

static void test_pages(void)
{
  for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
    char *block = om_pages_new(sizes[i]);
    g_autofree char *zeros = g_malloc0(sizes[i] + OM_TENSOR_SLACK);
    g_assert_cmpmem(block, sizes[i] + OM_TENSOR_SLACK, zeros, sizes[i] + OM_TENSOR_SLACK);
    check_bounds(block, sizes[i]);
    om_pages_free(block, sizes[i]);
  }
}

static void test_scratch(void)
{
  for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
    check_bounds(om_thread_scratch(sizes[i]), sizes[i]);
  g_assert_null(om_thread_scratch((size_t)1 << 60));
  check_bounds(om_thread_scratch(100), 100);
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/memory/pages", test_pages);
  g_test_add_func("/memory/scratch", test_scratch);
  return g_test_run();
}
