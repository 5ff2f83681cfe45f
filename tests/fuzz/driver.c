/* libFuzzer's entry points, for the target that OM_FUZZ_TARGET names. */
#include "fuzz.h"

#include "backend/cpu/pool.h"
#include "format/container.h"

#include <string.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const guint8 *data, size_t size);
size_t LLVMFuzzerCustomMutator(guint8 *data, size_t size, size_t max_size, unsigned seed);

static const FuzzTarget *target;

/* GLib drops its table of interned texts, on purpose, each time that it grows. A suppression cannot name that
 * leak, since the sanitizer's quick stack traces end inside GLib. NOLINTBEGIN: the linker's names */
void __lsan_disable(void);
void __lsan_enable(void);
const char *__real_g_intern_string(const char *text);
const char *__wrap_g_intern_string(const char *text);

const char *__wrap_g_intern_string(const char *text)
{
  __lsan_disable();
  const char *interned = __real_g_intern_string(text);
  __lsan_enable();
  return interned;
}
/* NOLINTEND */

/* The first table is made while GLib is loaded. */
__attribute__((used, section(".preinit_array"))) static void (*const ignore_start_up)(void) = __lsan_disable;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
  __lsan_enable();
  if (!(target = fuzz_find_target(g_getenv("OM_FUZZ_TARGET"))))
    g_error("set OM_FUZZ_TARGET to one of the targets in tests/fuzz/run");
  g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
  /* Held open, so that the workers are not started again for each model. */
  static OmJobGroup *volatile workers;
  workers = om_job_group_new(1);
  return workers == NULL;
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
  g_autoptr(GBytes) input = g_bytes_new_static(data, size);
  target->run(input);
  return 0;
}

/* Changes the text before the first zero byte, and keeps the model after it. */
static size_t mutate_hints(guint8 *data, size_t size, size_t max_size)
{
  const size_t length = strnlen((char *)data, size), rest = size - length;
  g_autofree guint8 *model = g_memdup2(data + length, rest);
  if (!rest || rest >= max_size)
    return 0;
  const size_t mutated = strnlen((char *)data, LLVMFuzzerMutate(data, length, max_size - rest));
  memcpy(data + mutated, model, rest);
  return mutated + rest;
}

size_t LLVMFuzzerCustomMutator(guint8 *data, size_t size, size_t max_size, unsigned seed)
{
  g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
  size_t mutated = 0;
  if (g_str_equal(target->name, "hints"))
    mutated = mutate_hints(data, size, max_size);
  else if (seed % 8 && om_container_recognise(data, size))
    mutated = fuzz_mutate_container(data, size, max_size, rand);
  else if (seed % 8 && g_str_equal(target->name, "onnx"))
    mutated = fuzz_mutate_onnx(data, size, max_size, rand);
  return mutated ? mutated : LLVMFuzzerMutate(data, size, max_size);
}
