/* The classes of objects that a property names, and whether the models upstream can find them.
 * Thread-safety: one thread at a time. */
#pragma once

#include "trial.h"

#include <gst/om/meta.h>

typedef struct GstOmClasses GstOmClasses;

/* @property: static text, for messages.
 * @text: (nullable) labels, in any case, or class numbers, with commas between them.
 * Returns: (transfer full) (nullable): NULL if @text names none. */
GstOmClasses *gst_om_classes_new(const char *property, const char *text);
void gst_om_classes_free(GstOmClasses *self);

/* @label: (nullable) interned. */
gboolean gst_om_classes_contain(GstOmClasses *self, const char *label, int class_id);

/* Fails if @buffer shows that nothing upstream can find one of the classes. The regions of other plugins may
 * have any label, so without a detector of ours there is nothing to check. */
gboolean gst_om_classes_check(GstOmClasses *self, GstBuffer *buffer, GError **error);

typedef enum {
  GST_OM_CLASSES_UNCHECKED,
  GST_OM_CLASSES_FOUND,
  GST_OM_CLASSES_IN_DOUBT, /* one is unaccounted for, because a later stage has had nothing to run on yet */
  GST_OM_CLASSES_MISSING,  /* a check has failed, and none has found them all since */
} GstOmClassesState;

GstOmClassesState gst_om_classes_get_state(const GstOmClasses *self);

/* Whether no ominfer has passed @buffer over, in whole or in part. */
gboolean gst_om_every_stage_analysed(GstBuffer *buffer);

/* Objects to a new model that cannot find a class of @text that the old one can. Thread-safety: safe. */
gboolean gst_om_classes_judge(const char *property, const char *text, const GstOmTrial *trial,
                              GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstOmClasses, gst_om_classes_free)
