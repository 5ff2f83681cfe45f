#include "backend/cpu/memory.h"

#include "base/tensor.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* AddressSanitizer knows no bounds within mapped memory unless it is told. Without it these do nothing. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

#define HUGE_PAGE ((size_t)2 << 20)
/* Stays mapped on both sides of a block, untouched, for overruns to be caught in. Whole pages everywhere. */
#define MARGIN ((size_t)64 << 10)

static size_t pages_size(size_t size)
{
  return om_round_up(size + OM_TENSOR_SLACK, size < HUGE_PAGE / 4 ? MARGIN : HUGE_PAGE);
}

void *om_pages_new(size_t size)
{
  const size_t whole = pages_size(size), kept = MARGIN + whole + MARGIN, used = size + OM_TENSOR_SLACK;
  char *mapped = mmap(NULL, kept + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED)
    return NULL;
  const size_t before = -(uintptr_t)(mapped + MARGIN) % HUGE_PAGE;
  if (before)
    munmap(mapped, before);
  munmap(mapped + before + kept, HUGE_PAGE - before);
  char *pages = mapped + before + MARGIN;
  madvise(pages, whole, MADV_HUGEPAGE);
  ASAN_POISON_MEMORY_REGION(pages - MARGIN, MARGIN);
  ASAN_POISON_MEMORY_REGION(pages + used, whole - used + MARGIN);
  return pages;
}

void om_pages_free(void *pages, size_t size)
{
  if (!pages)
    return;
  const size_t whole = pages_size(size);
  ASAN_UNPOISON_MEMORY_REGION((char *)pages - MARGIN, MARGIN);
  ASAN_UNPOISON_MEMORY_REGION((char *)pages + size, whole - size + MARGIN);
  munmap((char *)pages - MARGIN, MARGIN + whole + MARGIN);
}

typedef struct {
  void *pages;
  size_t size, lent;
} Scratch;

static void scratch_lend(Scratch *scratch, size_t size)
{
  ASAN_POISON_MEMORY_REGION(scratch->pages, scratch->lent + OM_TENSOR_SLACK);
  ASAN_UNPOISON_MEMORY_REGION(scratch->pages, size + OM_TENSOR_SLACK);
  scratch->lent = size;
}

static void scratch_free(gpointer data)
{
  Scratch *scratch = data;
  scratch_lend(scratch, scratch->size);
  om_pages_free(scratch->pages, scratch->size);
  g_free(scratch);
}

void *om_thread_scratch(size_t size)
{
  static GPrivate key = G_PRIVATE_INIT(scratch_free);
  Scratch *scratch = g_private_get(&key);
  if (!scratch || scratch->size < size) {
    const size_t rounded = om_round_up(size + OM_TENSOR_SLACK, HUGE_PAGE) - OM_TENSOR_SLACK;
    void *pages = om_pages_new(rounded);
    if (!pages)
      return NULL;
    scratch = g_new(Scratch, 1);
    *scratch = (Scratch){pages, rounded, rounded};
    g_private_replace(&key, scratch);
  }
  scratch_lend(scratch, size);
  return scratch->pages;
}

static atomic_size_t cache_size;

void om_cache_set_size(size_t size)
{
  cache_size = size;
}

size_t om_cache_size(void)
{
  /* Asking takes microseconds in a virtual machine. The C library does not know the answer on most Arm
   * boards, whose cores have about 256 KiB each. */
  if (!cache_size) {
    long size = sysconf(_SC_LEVEL2_CACHE_SIZE);
    cache_size = size > 0 ? (size_t)size : 256 * 1024;
  }
  return cache_size;
}
