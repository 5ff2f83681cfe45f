/* What the files of libgstommeta share. */
#pragma once

#include "meta.h"

/* What an element did to the picture. */
typedef struct {
  int from_width, from_height;
  int width, height;
  OmAffine affine;
} GstOmMove;

/* Reads the arguments of a meta's transform function. Returns: FALSE unless they describe such a move. */
gboolean gst_om_move_init(GstOmMove *move, GQuark type, gpointer data);
void gst_om_move_mapping(const GstOmMove *move, OmMapping *mapping);

/* Registers the API of a meta that holds positions in the frame. */
GType gst_om_register_geometric_api(const char *name);

/* Replaces the regions that mirror our objects. */
void gst_om_mirror_regions(GstBuffer *buffer, const OmResults *results);
/* @box in whole pixels, at least one each way. */
OmRect gst_om_box_to_rect(const OmBox *box);
/* The label, or for want of one the number of the class. */
GQuark gst_om_label_to_quark(const char *label, int class_id);

/* What of the relation meta is ours. All zero: nothing. */
typedef struct {
  gsize n_entries;
  guint last_object; /* the highest id among the objects that are in it */
} GstOmRelations;

typedef struct {
  OmResults *results;
  guint n_known; /* the objects that were there before */
  guint64 next;  /* where the search goes on, since regions come in the order of their objects */
} GstOmAdoption;

/* Adds @region, clipped, to the results, unless a known object stands for it already. */
void gst_om_adopt(GstOmAdoption *adoption, OmObject *region);
void gst_om_adopt_regions(GstBuffer *buffer, OmResults *results);
void gst_om_adopt_relations(GstBuffer *buffer, OmResults *results, const GstOmRelations *ours);

/* Brings the relation meta up to date, as far as GStreamer has one. */
void gst_om_mirror_relations(GstBuffer *buffer, const OmResults *results, GstOmRelations *ours);
