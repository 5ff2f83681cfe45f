/* Frames through models that were exported with a fixed batch. */
#include "backend/cpu/frames.h"
#include "backend/cpu/cpu.h"
#include "backend/rows.h"

#include "net.h"

#include <om/builder.h>

enum { BATCH = 4, SIDE = 2, VALUES = 3 * SIDE * SIDE };

static void note_done(OmBatch *batch, GError *error, gpointer queue)
{
  g_assert_no_error(error);
  g_async_queue_push(queue, batch);
}

/* The model gives each frame's values less their mean. @rows: the leading size that its Reshape names. */
static void check_frame(int64_t rows, int64_t expected_rows)
{
  g_auto(Net) net = net_new(OM_SHAPE(BATCH, 3, SIDE, SIDE));
  OmValue *flat = OP("Reshape", net.input, INTS(rows, -1));
  om_graph_add_output(net.graph, OP("Sub", flat, OP("ReduceMean", flat, INTS(1))));
  g_autoptr(GError) error = NULL;
  g_autoptr(OmBuilder) builder = om_builder_new(net.graph);
  g_autoptr(GBytes) bytes = om_builder_build(builder, &error);
  g_autoptr(OmSource) source = om_source_new_from_bytes(bytes, NULL, &error);
  g_assert_no_error(error);

  OmDeviceModel *model = om_cpu_open(source, &(OmDeviceOptions){0}, &error);
  const OmBackend *cpu = model->backend;
  const OmProgramSpec spec = {
      OM_SHAPE(1, 3, SIDE, SIDE), TRUE, 0, {OM_IMAGE_PLANAR, OM_TYPE_FLOAT32, SIDE, SIDE, 3}};
  OmProgram *program = cpu->program_new(model, &spec, NULL, &error);
  g_assert_no_error(error);
  int64_t padded_to = 1;
  om_graph_unref(om_specialise_for_spec(source, &spec, &padded_to, NULL));
  g_assert_cmpint(padded_to, ==, expected_rows);

  OmBatch *batch = cpu->batch_new(program, &error);
  for (int i = 0; i < 2 * VALUES; i++)
    ((float *)batch->rows[i / VALUES].inputs[0])[i % VALUES] = (float)i;
  g_autoptr(GAsyncQueue) done = g_async_queue_new();
  cpu->submit(batch, 2, NULL, note_done, done);
  g_async_queue_pop(done);
  for (int i = 0; i < 2 * VALUES; i++) {
    const OmTensor *output = batch->rows[i / VALUES].outputs[0];
    g_assert_true(om_shape_equal(&output->shape, OM_SHAPE(1, VALUES)));
    g_assert_cmpfloat_with_epsilon(((float *)output->data)[i % VALUES], i % VALUES - 5.5, 1e-5);
  }
  cpu->batch_free(batch);
  cpu->program_free(program);
  cpu->model_free(model);
}

static void test_batch_is_cut_to_one(void)
{
  check_frame(0, 1);
}

static void test_woven_batch_is_padded(void)
{
  check_frame(BATCH, BATCH);
}

/* These keep the shapes of a stack of rows, and yet mix the rows. */
static void test_rows_that_mix_are_not_stacked(void)
{
  for (int i = 0; i < 4; i++) {
    const int mixes = i % 2;
    g_auto(Net) net = net_new(OM_SHAPE(1, 4));
    OmValue *scales = net_random(&net, OM_SHAPE(2), 0, 1);
    ((float *)scales->constant->data)[!mixes] = 2;
    om_graph_add_output(net.graph,
                        i < 2 ? OP("Pad", net.input, INTS(mixes, 1, -mixes, -1))
                              : with_string(OP("Resize", net.input, NULL, scales), "mode", "linear"));
    g_assert_cmpint(om_graph_keeps_rows_apart(net.graph, &net.input->shape), ==, !mixes);
  }
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/frames/batch-is-cut-to-one", test_batch_is_cut_to_one);
  g_test_add_func("/frames/woven-batch-is-padded", test_woven_batch_is_padded);
  g_test_add_func("/frames/rows-that-mix-are-not-stacked", test_rows_that_mix_are_not_stacked);
  return g_test_run();
}
