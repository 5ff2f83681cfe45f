#include "lettering.h"

#include <pango/pangocairo.h>

#define MAX_CACHED_BYTES (8 << 20)
#define MAX_CHARACTERS 64

struct GstOmLettering {
  GHashTable *stencils;
  size_t bytes;
  int size;
  guint frame;
};

GstOmLettering *gst_om_lettering_new(void)
{
  GstOmLettering *lettering = g_new0(GstOmLettering, 1);
  lettering->stencils = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  return lettering;
}

/* One font map serves the process, because each costs a thread and megabytes; Pango leaves locking to us. */
G_LOCK_DEFINE_STATIC(pango);

void gst_om_lettering_free(GstOmLettering *lettering)
{
  g_hash_table_unref(lettering->stencils);
  g_free(lettering);
}

static size_t count_bytes(const GstOmStencil *stencil)
{
  return sizeof *stencil + (size_t)stencil->stride * stencil->height;
}

static gboolean drop_if_unused(gpointer text, gpointer stencil, gpointer user_data)
{
  GstOmLettering *lettering = user_data;
  if (((GstOmStencil *)stencil)->frame == lettering->frame)
    return FALSE;
  lettering->bytes -= count_bytes(stencil);
  return TRUE;
}

void gst_om_lettering_begin(GstOmLettering *lettering, int size)
{
  if (size != lettering->size) {
    g_hash_table_remove_all(lettering->stencils);
    lettering->bytes = 0;
    lettering->size = size;
  }
  /* What the last frame used stays, or a crowded scene would be rendered anew for each frame. */
  if (lettering->bytes > MAX_CACHED_BYTES)
    g_hash_table_foreach_remove(lettering->stencils, drop_if_unused, lettering);
  lettering->frame++;
}

/* With the `pango` lock. Returns: (transfer none) */
static PangoLayout *lay_out(const char *text, int size)
{
  static PangoLayout *layout;
  if (!layout) {
    PangoFontMap *fonts = pango_cairo_font_map_new();
    PangoContext *context = pango_font_map_create_context(fonts);
    layout = pango_layout_new(context);
    pango_layout_set_single_paragraph_mode(layout, TRUE);
    g_object_unref(context);
    g_object_unref(fonts);
  }
  PangoFontDescription *font = pango_font_description_from_string("Sans Bold");
  pango_font_description_set_absolute_size(font, size * PANGO_SCALE);
  pango_layout_set_font_description(layout, font);
  pango_font_description_free(font);

  g_autofree char *valid = g_utf8_make_valid(text, -1);
  if (g_utf8_strlen(valid, -1) > MAX_CHARACTERS)
    *g_utf8_offset_to_pointer(valid, MAX_CHARACTERS) = '\0';
  pango_layout_set_text(layout, valid, -1);
  return layout;
}

static GstOmStencil *render(const char *text, int size)
{
  G_LOCK(pango);
  PangoLayout *layout = lay_out(text, size);
  int width, height = size * 5 / 4;
  pango_layout_get_pixel_size(layout, &width, NULL);
  int stride = cairo_format_stride_for_width(CAIRO_FORMAT_A8, width);
  GstOmStencil *stencil = g_malloc0(sizeof *stencil + (size_t)stride * height);
  *stencil = (GstOmStencil){width, height, stride};

  cairo_surface_t *surface =
      cairo_image_surface_create_for_data(stencil->coverage, CAIRO_FORMAT_A8, width, height, stride);
  cairo_t *cairo = cairo_create(surface);
  cairo_move_to(cairo, 0, size - 1);
  pango_cairo_show_layout_line(cairo, pango_layout_get_line_readonly(layout, 0));
  cairo_destroy(cairo);
  cairo_surface_destroy(surface);
  G_UNLOCK(pango);
  return stencil;
}

const GstOmStencil *gst_om_lettering_get(GstOmLettering *lettering, const char *text)
{
  GstOmStencil *stencil = g_hash_table_lookup(lettering->stencils, text);
  if (!stencil) {
    stencil = render(text, lettering->size);
    g_hash_table_insert(lettering->stencils, g_strdup(text), stencil);
    lettering->bytes += count_bytes(stencil);
  }
  stencil->frame = lettering->frame;
  return stencil;
}
