/* The overlay's cache of rendered text. */
#include "overlay/lettering.h"
#include "gst-pipeline.h"

#define SIZE 100
#define CROWD 200
#define MARK 77

static GstOmStencil *get(GstOmLettering *lettering, guint number)
{
  g_autofree char *text = g_strdup_printf("a person in a crowd, %u", number);
  return (GstOmStencil *)gst_om_lettering_get(lettering, text);
}

/* A stencil that is rendered again loses the mark in its corner. */
static void test_crowd(void)
{
  GstOmLettering *lettering = gst_om_lettering_new();
  gst_om_lettering_begin(lettering, SIZE);
  size_t bytes = 0;
  for (guint i = 0; i < CROWD; i++) {
    GstOmStencil *stencil = get(lettering, i);
    stencil->coverage[0] = MARK;
    bytes += (size_t)stencil->stride * stencil->height;
  }
  g_assert_cmpuint(bytes, >, 8 << 20);

  for (guint frame = 0; frame < 2; frame++) {
    gst_om_lettering_begin(lettering, SIZE);
    for (guint i = 1; i < CROWD; i++)
      g_assert_cmpuint(get(lettering, i)->coverage[0], ==, MARK);
  }
  g_assert_cmpuint(get(lettering, 0)->coverage[0], !=, MARK);
  gst_om_lettering_free(lettering);
}

int main(int argc, char **argv)
{
  test_gst_init(&argc, &argv);
  g_test_add_func("/lettering/crowd", test_crowd);
  return g_test_run();
}
