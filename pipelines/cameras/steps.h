/* What runs on a camera: a row of elements, each set by keys of the form STEP.PROPERTY. */
#pragma once

#include "sections.h"

#include <gst/gst.h>

/* In the order of the pipeline. */
typedef enum {
  STEP_INFER,
  STEP_DECODE,
  STEP_TRACK,
  STEP_INFER2,
  STEP_DECODE2,
  STEP_COUNT,
  STEP_PUBLISH,
  N_STEPS
} Step;

typedef struct {
  GstStructure *properties[N_STEPS]; /* (nullable) for a step that is left out */
} Steps;

/* Checks the value against the element's property. A relative path starts from @folder. */
gboolean steps_set(Steps *steps, const Entry *entry, const char *folder, GError **error);
/* After the last steps_set(): adds the steps that need no key, and drops those that lack theirs. */
gboolean steps_complete(Steps *steps, const char *camera, GError **error);
gboolean steps_equal(const Steps *a, const Steps *b);
void steps_clear(Steps *steps);

/* The element is named after the step. Returns: (transfer floating) (nullable): NULL if it is left out. */
GstElement *steps_make_element(const Steps *steps, Step step);
