/* Runs two models, or one on two devices, on the same input.
 * Thread-safety: one thread at a time. */
#pragma once

#include <om/compiled.h>
#include <om/device.h>

G_BEGIN_DECLS

typedef struct OmComparison OmComparison;

/* Inputs and outputs are paired by name where they can be, and else by position. A model with AIPP gets a
 * picture, and one without it what that AIPP makes of the picture.
 * @inputs: (nullable) (element-type OmTensor): for the model with AIPP, or else for @reference. Without them
 * both get seeded noise.
 * Returns: (transfer full) (nullable) */
OM_API OmComparison *om_comparison_new(const char *reference, const char *other, GPtrArray *inputs,
                                       GError **error) G_GNUC_WARN_UNUSED_RESULT;
/* Accepts NULL. */
OM_API void om_comparison_free(OmComparison *comparison);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmComparison, om_comparison_free)

typedef struct {
  char *name;      /* of the output or layer in the other model */
  double cosine;   /* 1 for tensors that point the same way */
  double relative; /* the difference's L2 norm over the reference's; infinite if only one has NaN */
  double largest;  /* the largest absolute difference */
} OmDifference;

/* @reference, @other: (nullable): where each runs
 * Returns: (transfer full) (nullable): an OmDifference for each output. The array frees their names. */
OM_API GArray *om_comparison_run(OmComparison *comparison, const OmDeviceOptions *reference,
                                 const OmDeviceOptions *other, GError **error) G_GNUC_WARN_UNUSED_RESULT;

/* Finds, on the CPU, the first layer of the other model from which on no layer is within a relative
 * @tolerance of one in the reference. @parting describes it against its nearest counterpart.
 * @parting: (out caller-allocates): the caller frees its name, which is NULL if the models never part */
OM_API gboolean om_comparison_find_parting(OmComparison *comparison, double tolerance, OmDifference *parting,
                                           GError **error);

/* One model is compiled and the other is its source. Takes each value that is not settled from the source,
 * checks that its operator then computes a layer of the source, and adds it to the hints file.
 * Returns: (transfer full) (nullable) (element-type OmInference): what was added */
OM_API GPtrArray *om_comparison_recover(OmComparison *comparison, GError **error) G_GNUC_WARN_UNUSED_RESULT;

G_END_DECLS
