/* Files from the vendor's compiler give their golden outputs through the backend, as they do on the CPU. */
#include "golden.h"
#include "rig.h"
#include "support.h"

#include <math.h>
#include <om/file.h>

typedef struct {
  const char *name;
  double tolerance;
  gboolean absolute;
} Golden;

/* From the README of the data. */
static const Golden goldens[] = {
    {"nanotrack_optg_backt", 0.01},
    {"nanotrack_optg_head", 0.003},
    {"nanotrack_310b4_backbone255", 0.01},
    {"lanenet", 0.003},
    {"vanillacnn", 0.004},
    {"gemm", 0.001},
    {"minifasnet_aipp", 0.01, TRUE},
    {"a3c", 0},
};

static double largest_error(OmTensor *actual, OmTensor *expected)
{
  double largest = 0;
  g_assert_true(om_shape_equal(&actual->shape, &expected->shape));
  for (size_t i = 0; i < om_tensor_count(actual); i++) {
    double error = fabsf(((float *)actual->data)[i] - ((float *)expected->data)[i]);
    largest = error <= largest ? largest : error;
  }
  return largest;
}

static GPtrArray *run_on(const char *path, const char *device, const GPtrArray *inputs)
{
  g_autoptr(GError) error = NULL;
  g_autoptr(OmModel) model = rig_load(path, device, 0, &error);
  g_assert_no_error(error);
  GPtrArray *outputs = om_model_run(model, (OmTensor **)inputs->pdata, inputs->len, NULL, &error);
  g_assert_no_error(error);
  return outputs;
}

static void check_outputs(const Golden *golden, const GPtrArray *outputs, const GPtrArray *on_cpu)
{
  for (guint i = 0; i < on_cpu->len; i++) {
    g_autoptr(OmTensor) expected = test_load_golden("om/golden", golden->name, "output", i);
    double error = (golden->absolute ? largest_error : test_relative_error)(outputs->pdata[i], expected);
    g_assert_cmpfloat(error, <=, golden->tolerance);
    if (!rig_is_real())
      g_assert_cmpfloat(test_relative_error(outputs->pdata[i], on_cpu->pdata[i]), ==, 0);
  }
}

static void test_golden(gconstpointer data)
{
  const Golden *golden = data;
  g_autofree char *path = test_data_path("om/%s.om", golden->name);
  if (!path)
    return;
  g_autoptr(OmFile) file = om_file_open(path, NULL);
  const char *soc = om_file_get_summary(file)->soc ? om_file_get_summary(file)->soc : "Ascend310";
  if (rig_is_real() && !g_str_equal(soc, rig_soc())) {
    g_test_skip_printf("compiled for %s", soc);
    return;
  }
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  for (guint i = 0; i < om_file_get_info(file)->n_inputs; i++)
    g_ptr_array_add(inputs, test_load_golden("om/golden", golden->name, "input", i));
  g_autoptr(GPtrArray) on_cpu = run_on(path, "cpu", inputs);

  for (const char *const *machine = rig_machines(); *machine; machine++) {
    g_autofree char *settings = g_strdup_printf("%s,soc=%s", *machine, soc);
    rig_reset(settings);
    g_autoptr(GPtrArray) outputs = run_on(path, rig_device("ascend:0"), inputs);
    check_outputs(golden, outputs, on_cpu);
    g_assert_cmpuint(rig_counts().devices[0].runs, ==, !rig_is_real());
    g_assert_cmpuint(rig_counts().objects, ==, 0);
  }
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  rig_init();
  for (guint i = 0; i < G_N_ELEMENTS(goldens); i++) {
    g_autofree char *path = g_strconcat("/compiled/", goldens[i].name, NULL);
    g_test_add_data_func(path, &goldens[i], test_golden);
  }
  return g_test_run();
}
