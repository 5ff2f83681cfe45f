/* A call with static shapes allocates nothing after its first run. */
#include "node-tests.h"

#include <errno.h>
#include <stdlib.h>

static _Thread_local guint allocations;

/* The sanitizers bring an allocator of their own. */
#if defined(__GLIBC__) && !defined(OM_SANITIZED)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

void *malloc(size_t size)
{
  allocations++;
  return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
  allocations++;
  return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
  allocations++;
  return __libc_realloc(ptr, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
  allocations++;
  return (*memptr = __libc_memalign(alignment, size)) ? 0 : ENOMEM;
}
#endif

/* Returns whether the graph was one node with static shapes. */
static gboolean check_call(const NodeTest *test, const OmGraph *graph)
{
  const OmNode *node = graph->nodes->len == 1 ? graph->nodes->pdata[0] : NULL;
  for (guint i = 0; node && i < node->n_outputs; i++)
    node = node->outputs[i]->shape.rank < 0 ? NULL : node;
  if (!node)
    return FALSE;
  g_autoptr(GPtrArray) inputs = om_node_list_reads(node);
  for (guint i = 0; i < inputs->len; i++) {
    const OmValue *value = inputs->pdata[i];
    inputs->pdata[i] = !value ? NULL : value->constant ? value->constant : test->inputs->pdata[0];
  }
  g_autoptr(GPtrArray) outputs = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  g_ptr_array_set_size(outputs, (int)node->n_outputs);
  OmCall *call = om_call_new(node, NULL);
  for (int run = 0; run < 2; run++) {
    allocations = 0;
    g_assert_true(om_call_run(call, (OmTensor **)inputs->pdata, (OmTensor **)outputs->pdata, NULL));
    if (run ? allocations > 0 : allocations == 0)
      g_test_fail_printf("%s allocates %u times in run %d", test->folder, allocations, run);
  }
  om_call_free(call);
  return TRUE;
}

static void test_allocations(void)
{
  allocations = 0;
  g_autoptr(GPtrArray) folders = node_tests_list();
  if (folders && !allocations)
    g_test_skip("this build cannot count allocations");
  if (g_test_failed())
    return;
  guint checked = 0;
  for (guint i = 0; i < folders->len; i++) {
    g_autoptr(NodeTest) test = node_test_new(folders->pdata[i], TRUE, NULL);
    g_autoptr(OmGraph) graph = test ? node_test_specialise(test, NULL) : NULL;
    checked += graph && check_call(test, graph);
  }
  g_assert_cmpuint(checked, >, 500);
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/operators/allocations", test_allocations);
  return g_test_run();
}
