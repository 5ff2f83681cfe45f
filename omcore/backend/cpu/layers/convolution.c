/* Choosing how a dense convolution is done, and sizing a direct one. */
#include "backend/cpu/layers/convolution.h"

#include <math.h>

static gboolean needs_staging(const OmConvolution *c, OmWord word, const OmMap *output)
{
  const OmMap *input = &c->strands[0].map;
  gboolean odd = FALSE;
  for (guint i = 0; i < c->n_strands; i++)
    odd |= c->strands[i].map.channels % 2;
  /* The second half of a twin word must be a number, even where its weight is zero. */
  return om_slots_a_float(word) > 1 || (word == OM_WORD_TWIN && odd) || c->n_strands > OM_MAX_SOURCES ||
         input->channel_stride != 1 || c->y.size > 1 || c->x.size > 1 || c->y.pad || c->x.pad ||
         om_window_reach(&c->y, output->height) > input->height ||
         om_window_reach(&c->x, output->width) > input->width;
}

/* Pixels that one call of the kernel gets. */
static int run_length(const OmWindow *y, const OmWindow *x, OmWord word, const OmMap *output)
{
  const gboolean flat =
      word == OM_WORD_PAIRED || (y->size == 1 && x->size == 1 && y->stride == 1 && x->stride == 1);
  return output->width * (flat ? MIN(output->height, om_divide_up(96, output->width)) : 1);
}

/* Each chunk of rows or block of pixels meets all the weights, so it must be large if they are out of the
 * cache. */
static void choose_chunks(OmDirect *self)
{
  OmLayer *layer = &self->filtered.layer;
  const size_t most = om_cache_size() * 3 / 8, budget = CLAMP(layer->weights_size, 16 * 1024, most);
  const size_t row_bytes = (size_t)om_layer_input(layer, 0)->width * layer->y.stride *
                           self->filtered.n_slots * sizeof(float) / om_slots_a_float(self->word);
  const int fewest_rows = self->staged ? 2 * (layer->y.size - 1) * layer->y.dilation / layer->y.stride : 1;
  const int height = layer->output->height, most_rows = MAX(MAX(1, fewest_rows), (int)(budget / row_bytes));
  self->chunk_rows = !self->staged && self->word == OM_WORD_PAIRED
                         ? height
                         : om_divide_up(height, om_divide_up(height, most_rows));
  if (self->staged)
    self->stage_size = om_round_up(
        om_window_reach(&layer->y, self->chunk_rows) * self->stage.row_stride * sizeof(float), 64);
  layer->scratch_size = self->stage_size;
  if (self->word != OM_WORD_PAIRED)
    return;
  const size_t pixel_bytes = om_balanced_stride((int)self->terms->len) * sizeof(float);
  const int tile = om_panel_tile_pixels(layer->kernels, self->word, self->filtered.panel);
  const int tiles = (int)((layer->weights_size > om_cache_size() / 2 ? om_cache_size() / 2 : 24 * 1024) /
                          pixel_bytes / tile);
  self->block = MAX(4, tiles) * tile;
  layer->scratch_size += (self->block + OM_BALANCE_GROUP + 1) * pixel_bytes;
}

static void direct_prepare(OmLayer *layer)
{
  OmDirect *self = (OmDirect *)layer;
  OmFiltered *filtered = &self->filtered;
  const OmFilter *filter = &filtered->filter;
  const OmMap *output = layer->output;
  om_layer_absorb_steps(layer, TRUE);
  om_direct_list_terms(self);
  const int depth = (int)self->terms->len, pixels = run_length(&layer->y, &layer->x, self->word, output);
  layer->cycles =
      om_choose_panel(layer->kernels, self->word, pixels, depth, filter->outputs, &filtered->panel) *
      filter->groups * output->images * output->height * output->width / pixels;
  layer->channel_granule = filter->groups == 1 ? filtered->panel : 0;
  layer->weights_size =
      filter->groups * om_panel_size(layer->kernels, self->word, depth, filter->outputs) * sizeof(float);
  layer->stacks = TRUE;
  self->gemm = (OmGemm){
      .out_stride = output->pixel_stride,
      .residual_stride = layer->residual ? layer->residual->pixel_stride : 0,
      .residual_last = layer->residual_last,
      .finish = layer->finish,
  };
  choose_chunks(self);
}

static void direct_finalize(OmLayer *layer)
{
  OmDirect *self = (OmDirect *)layer;
  g_clear_pointer(&self->segments, g_array_unref);
  g_clear_pointer(&self->terms, g_array_unref);
  g_clear_pointer(&self->offsets, g_array_unref);
  g_free(self->factors);
  om_filtered_finalize(layer);
}

#define DIRECT_CLASS(label)                                                                                  \
  {                                                                                                          \
    .name = (label), .prepare = direct_prepare, .pack = om_direct_pack, .input_rows = om_layer_window_rows,  \
    .run = om_direct_run, .finalize = direct_finalize,                                                       \
  }

static const OmLayerClass classes[OM_N_WORDS] = {
    [OM_WORD_F32] = DIRECT_CLASS("convolution"),           [OM_WORD_TWIN] = DIRECT_CLASS("convolution twin"),
    [OM_WORD_PAIRED] = DIRECT_CLASS("convolution paired"), [OM_WORD_BF16] = DIRECT_CLASS("convolution bf16"),
    [OM_WORD_INT8] = DIRECT_CLASS("convolution int8"),
};

static int count_segments(const OmConvolution *c)
{
  return c->y.size * (c->x.dilation > 1 ? c->x.size : 1);
}

static gboolean skips_channels(const OmConvolution *c)
{
  int channels = 0;
  for (guint i = 0; i < c->n_strands; i++)
    channels += c->strands[i].map.channels;
  return channels > om_convolution_count_inputs(c);
}

static gboolean can_use(const OmKernels *kernels, const OmConvolution *c, OmWord word)
{
  if (word == OM_WORD_F32)
    return TRUE;
  const gboolean planar = c->strands[0].map.channel_stride != 1;
  if (!om_kernels_have(kernels, word) || c->filter.groups > 1 || (planar && om_slots_a_float(word) > 1))
    return FALSE;
  if (word == OM_WORD_INT8)
    return (int64_t)c->filter.inputs * c->y.size * c->x.size <= G_MAXINT32 / (UINT8_MAX * UINT8_MAX);
  /* These words would multiply a skipped channel by zero, and it need not be finite. */
  return !skips_channels(c) && (word != OM_WORD_PAIRED || count_segments(c) <= OM_MAX_SOURCES);
}

static double estimate(const OmConvolution *c, OmWord word, const OmMap *output)
{
  const OmKernels *kernels = OM_ISA_CHOOSE(om_kernels);
  if (!can_use(kernels, c, word))
    return INFINITY;
  const gboolean staged = needs_staging(c, word, output);
  const int segments = count_segments(c);
  int slots = 0, panel = 0;
  for (guint i = 0; i < c->n_strands; i++)
    slots += (int)om_round_up(c->strands[i].map.channels, om_slots_a_float(word));
  const int taps = c->y.size * c->x.size, pixels = run_length(&c->y, &c->x, word, output);
  const int64_t words = (int64_t)segments * om_divide_up(taps / segments * slots, om_slots_a_word(word));
  const int depth = (int)MIN(words, (int64_t)om_convolution_count_inputs(c) * taps);
  const double staging =
      staged ? 1.5 * slots / kernels->lanes * c->y.stride * c->x.stride + (double)c->n_strands - 1 : 0;
  const double balancing =
      word == OM_WORD_PAIRED ? om_balance_cycles(depth, staged ? segments : (int)c->n_strands) : 0;
  return (om_choose_panel(kernels, word, pixels, depth, c->filter.outputs, &panel) / pixels + staging +
          balancing) *
         output->height * output->width;
}

OmLayer *om_convolution_new(const OmConvolution *convolution, const OmMap *output)
{
  /* A quantised layer's sums are whole numbers, and stay exact. */
  const gboolean exact = convolution->word == OM_WORD_INT8;
  const OmWord choices[] = {OM_WORD_F32, OM_WORD_TWIN, exact ? OM_WORD_F32 : OM_WORD_PAIRED,
                            convolution->word};
  OmWord word = OM_WORD_F32;
  double best = INFINITY;
  for (size_t i = 0; i < G_N_ELEMENTS(choices); i++) {
    const double cycles = estimate(convolution, choices[i], output);
    word = cycles < best ? choices[i] : word;
    best = fmin(best, cycles);
  }
  if (!exact && om_winograd_fits(convolution) && om_winograd_estimate(convolution, output) < best)
    return om_winograd_new(convolution, output);
  OmDirect *self = om_filtered_new(&classes[word], sizeof *self, convolution, output, om_slots_a_float(word));
  self->word = word;
  self->filtered.layer.tables_size = (size_t)self->filtered.n_slots * convolution->y.size *
                                     convolution->x.size * (sizeof(OmTerm) + sizeof(int32_t));
  self->staged = needs_staging(convolution, word, output);
  if (word == OM_WORD_INT8)
    g_array_append_val(self->filtered.layer.inputs, convolution->zero_point);
  return &self->filtered.layer;
}
