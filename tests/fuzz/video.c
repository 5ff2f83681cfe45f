/* A model on video, as ominfer and omtensordec run it. */
#include "fuzz.h"

#include "backend/cpu/ops/evaluate.h"

#include <math.h>
#include <om/decode.h>

enum { WIDTH = 24, HEIGHT = 10 };

static OmFrame describe_frame(const guint8 *pixels)
{
  return (OmFrame){OM_PIXEL_RGB, WIDTH, HEIGHT, {pixels}, {3 * WIDTH}};
}

OmMapping fuzz_draw_frame(const OmImageFormat *format, OmFit fit, guint number, void *picture)
{
  guint8 pixels[3 * WIDTH * HEIGHT];
  for (guint i = 0; i < sizeof pixels; i++)
    pixels[i] = (guint8)((i + 1) * (i + 5 * number) * 2654435761u >> 24);
  const OmFrame frame = describe_frame(pixels);
  OmMapping mapping;
  g_assert_true(om_mapping_init(&mapping, &frame, format->width, format->height, fit, NULL));
  g_autoptr(OmPreparer) preparer = om_preparer_new();
  om_preparer_run(preparer, &frame, &mapping, format, 114, picture);
  return mapping;
}

gboolean fuzz_run_frame(OmStream *stream, OmFit fit, guint number, OmMapping *mapping, OmTensor **outputs,
                        GError **error)
{
  OmSlot *slot;
  if (om_stream_take(stream, TRUE, &slot, error) != OM_STREAM_OK)
    return FALSE;
  const OmMapping drawn = fuzz_draw_frame(om_stream_get_format(stream), fit, number, slot->picture);
  slot->content = drawn.content;
  if (mapping)
    *mapping = drawn;
  om_stream_commit(stream);
  om_stream_pause(stream);
  return om_stream_receive(stream, TRUE, outputs, error) == OM_STREAM_OK;
}

static void decode(OmRecipe *recipe, const OmOutputs *outputs)
{
  GError *error = NULL;
  g_autoptr(OmDecoder) decoder = om_decoder_new(recipe, NULL, &error);
  g_autoptr(OmResults) results = om_results_new(WIDTH, HEIGHT);
  if (!fuzz_check_outcome(decoder && om_decoder_run(decoder, outputs, results, &error), &error))
    return;
  for (guint i = 0; i < results->objects->len; i++) {
    const OmObject *object = &g_array_index(results->objects, OmObject, i);
    g_assert_true(
        isfinite(object->score + object->box.x + object->box.y + object->box.width + object->box.height));
  }
}

void fuzz_run_on_video(OmModel *model, const OmGraph *graph)
{
  static const OmRecipeSettings plain = {"raw", "rgb", "0", "255", "letterbox"};
  GError *error = NULL;
  const OmModelInfo *info = om_model_get_info(model);
  g_autoptr(OmRecipe) recipe = om_recipe_new(info, NULL, NULL, &error);
  if (!fuzz_check_outcome(recipe != NULL, &error))
    recipe = om_recipe_new(info, NULL, &plain, &error);
  const OmFrame frame = describe_frame(NULL);
  g_autoptr(OmFeed) feed = recipe ? om_feed_new(recipe, &frame, &error) : NULL;
  if (!fuzz_check_outcome(feed != NULL, &error))
    return;
  /* It fails for a fixed batch, which the caller has found small. */
  g_autoptr(OmGraph) specialised = om_graph_specialise(graph, feed->shapes, NULL);
  if (specialised && !fuzz_is_small(specialised))
    return;

  const OmStreamOptions options = {feed->image_input, feed->image, feed->values};
  g_autoptr(OmStream) stream = om_stream_new(model, &options, NULL, &error);
  g_autofree OmTensor **tensors = g_new(OmTensor *, info->n_outputs + 1);
  OmMapping mapping;
  if (!fuzz_check_outcome(stream && fuzz_run_frame(stream, feed->fit, 0, &mapping, tensors, &error), &error))
    return;
  decode(recipe, &(OmOutputs){tensors, info->n_outputs, &mapping});
  for (guint i = 0; i < info->n_outputs; i++)
    om_tensor_unref(tensors[i]);
}
