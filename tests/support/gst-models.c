#include "gst-models.h"

#include "gst-pipeline.h"

#include <om/builder.h>

char *test_model_write(const char *name, OmGraph *graph)
{
  char *path = test_scratch_path(name);
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  g_autoptr(GError) error = NULL;
  om_builder_write(builder, path, &error);
  g_assert_no_error(error);
  return path;
}

static OmValue *apply(OmGraph *graph, const char *op, OmValue *const *inputs, guint n_inputs)
{
  return om_node_add_output(om_graph_add_node(graph, NULL, op, inputs, n_inputs), NULL);
}

static char *finish(const char *name, OmGraph *graph, OmNode *last, const OmShape *shape)
{
  OmValue *output = om_node_add_output(last, "output");
  om_value_declare(output, OM_TYPE_FLOAT32, shape);
  om_graph_add_output(graph, output);
  return test_model_write(name, graph);
}

static OmValue *add_image(OmGraph *graph, int width, int height)
{
  return om_graph_add_input(graph, "image", OM_TYPE_FLOAT32, OM_SHAPE(1, 3, height, width));
}

char *test_model_identity(const char *name, OmType type, const OmShape *shape)
{
  g_autoptr(OmGraph) graph = om_graph_new("identity");
  OmValue *image = om_graph_add_input(graph, "image", type, shape);
  OmNode *cast = om_graph_add_node(graph, NULL, "Cast", OM_VALUES(image));
  om_node_set_int(cast, "to", OM_TYPE_FLOAT32);
  return finish(name, graph, cast, shape);
}

static char *finish_with_mean(const char *name, OmGraph *graph, OmValue *image)
{
  return finish(name, graph, om_graph_add_node(graph, NULL, "GlobalAveragePool", OM_VALUES(image)),
                OM_SHAPE(1, 3, 1, 1));
}

char *test_model_mean(const char *name, int width, int height)
{
  g_autoptr(OmGraph) graph = om_graph_new("mean");
  return finish_with_mean(name, graph, add_image(graph, width, height));
}

/* A convolution that passes on the first three channels. */
static OmValue *add_pass(OmGraph *graph, OmValue *input, int from, int to)
{
  g_autoptr(OmTensor) weights = om_tensor_new(OM_TYPE_FLOAT32, OM_SHAPE(to, from, 3, 3), NULL);
  memset(weights->data, 0, om_tensor_size(weights));
  for (int channel = 0; channel < 3; channel++)
    ((float *)weights->data)[(channel * from + channel) * 9 + 4] = 1;
  OmValue *constant = om_graph_add_constant(graph, NULL, weights);
  OmNode *conv = om_graph_add_node(graph, NULL, "Conv", OM_VALUES(input, constant));
  om_node_set_ints(conv, "pads", OM_INTS(1, 1, 1, 1));
  return om_node_add_output(conv, NULL);
}

char *test_model_slow_mean(const char *name, guint layers)
{
  const int side = 90, channels = 32;
  g_autoptr(OmGraph) graph = om_graph_new("slow");
  OmValue *value = add_pass(graph, add_image(graph, side, side), 3, channels);
  for (guint i = 0; i < layers; i++)
    value = add_pass(graph, value, channels, channels);
  return finish_with_mean(name, graph, add_pass(graph, value, channels, 3));
}

char *test_model_constant(const char *name, int width, int height, OmTensor *output)
{
  g_autoptr(OmGraph) graph = om_graph_new("constant");
  g_autoptr(OmTensor) zero =
      om_tensor_new_copy(OM_TYPE_FLOAT32, &(OmShape){0}, &(float){0}, sizeof(float), NULL);
  OmValue *image = add_image(graph, width, height);
  OmNode *mean = om_graph_add_node(graph, NULL, "ReduceMean", OM_VALUES(image));
  om_node_set_int(mean, "keepdims", 0);
  OmValue *scalar = om_node_add_output(mean, NULL), *factor = om_graph_add_constant(graph, NULL, zero);
  OmValue *nothing = apply(graph, "Mul", OM_VALUES(scalar, factor));
  OmValue *constant = om_graph_add_constant(graph, NULL, output);
  return finish(name, graph, om_graph_add_node(graph, NULL, "Add", OM_VALUES(constant, nothing)),
                &output->shape);
}

char *test_model_for_squares(const char *name)
{
  g_autoptr(OmGraph) graph = om_graph_new("square");
  OmValue *image = add_image(graph, OM_UNKNOWN, OM_UNKNOWN);
  OmNode *product = om_graph_add_node(graph, NULL, "MatMul", OM_VALUES(image, image));
  om_graph_add_output(graph, om_node_add_output(product, "output"));
  return test_model_write(name, graph);
}
