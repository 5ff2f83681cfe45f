#include "regions.h"

#include "classes.h"

#include <math.h>

/* Frames without a track, after which its result is dropped however long the interval. */
#define MAX_ABSENCE 300

typedef struct {
  guint64 track;
  guint64 examined, seen; /* frame numbers */
  GPtrArray *tensors;
} Memory;

struct InferRegions {
  GstOmClasses *classes; /* (nullable) */
  gboolean checked;      /* once only, so that a change of model upstream does not end the stream */
  GHashTable *memories;  /* from track to Memory */
};

static void free_memory(gpointer memory)
{
  g_ptr_array_unref(((Memory *)memory)->tensors);
  g_free(memory);
}

InferRegions *infer_regions_new(const char *classes)
{
  InferRegions *self = g_new0(InferRegions, 1);
  self->classes = gst_om_classes_new("classes", classes);
  self->memories = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_memory);
  return self;
}

void infer_regions_free(InferRegions *self)
{
  g_clear_pointer(&self->classes, gst_om_classes_free);
  g_hash_table_unref(self->memories);
  g_free(self);
}

static gboolean is_chosen(const InferRegions *self, const OmObject *object)
{
  return !self->classes || gst_om_classes_contain(self->classes, object->label, object->class_id);
}

static gboolean check_classes(InferRegions *self, GstBuffer *buffer, GError **error)
{
  const OmResults *results = gst_om_buffer_get_results(buffer);
  if (!self->classes || self->checked || !results || !results->analysed)
    return TRUE;
  gboolean ok = gst_om_classes_check(self->classes, buffer, error);
  self->checked = ok && gst_om_classes_get_state(self->classes) != GST_OM_CLASSES_IN_DOUBT;
  return ok;
}

/* The whole pixels of the stored frame that are nearest to @box, and at least one. */
static OmRect find_part(const OmBox *box, const OmRect *view)
{
  int left = CLAMP((int)lroundf(box->x), 0, view->width - 1);
  int top = CLAMP((int)lroundf(box->y), 0, view->height - 1);
  int right = CLAMP((int)lroundf(box->x + box->width), left + 1, view->width);
  int bottom = CLAMP((int)lroundf(box->y + box->height), top + 1, view->height);
  return (OmRect){view->x + left, view->y + top, right - left, bottom - top};
}

static gboolean adopt_regions(InferJob *job, const OmRect *view, GError **error)
{
  g_autoptr(OmResults) results = gst_om_buffer_edit_results(job->buffer, view->width, view->height, error);
  if (!results)
    return FALSE;
  if (gst_om_buffer_adopt_regions(job->buffer, results) > 0) {
    results->analysed = TRUE;
    job->buffer = gst_buffer_make_writable(job->buffer);
    gst_om_buffer_set_results(job->buffer, g_steal_pointer(&results));
  }
  return TRUE;
}

static void recall(InferRegions *self, InferRow *row, guint64 now, guint interval)
{
  Memory *memory = g_hash_table_lookup(self->memories, &row->track);
  if (!memory)
    return;
  memory->seen = now;
  if (now - memory->examined <= interval) {
    row->reused = TRUE;
    row->tensors = g_ptr_array_ref(memory->tensors);
  }
}

gboolean infer_regions_add_rows(InferRegions *self, InferJob *job, const InferPicture *picture,
                                guint interval, GError **error)
{
  if (!adopt_regions(job, &picture->view, error) || !check_classes(self, job->buffer, error))
    return FALSE;
  const OmResults *results = gst_om_buffer_get_results(job->buffer);
  for (guint i = 0; results && i < results->objects->len; i++) {
    const OmObject *object = om_results_get_object(results, i);
    OmBox box = object->box;
    if (!is_chosen(self, object) || !om_box_clip(&box, results->width, results->height))
      continue;
    InferRow *row = infer_job_add_row(job, picture, find_part(&box, &picture->view), error);
    if (!row)
      return FALSE;
    row->parent = object->id;
    row->track = interval > 0 ? object->track : 0;
    if (row->track)
      recall(self, row, job->facts.number, interval);
  }
  return TRUE;
}

static gboolean is_gone(gpointer track, gpointer memory, gpointer now)
{
  return *(const guint64 *)now - ((Memory *)memory)->seen > MAX_ABSENCE;
}

void infer_regions_remember(InferRegions *self, const InferJob *job)
{
  guint64 now = job->facts.number;
  for (guint i = 0; i < job->rows->len; i++) {
    const InferRow *row = &g_array_index(job->rows, InferRow, i);
    if (!row->track || row->reused || !row->tensors)
      continue;
    Memory *memory = g_new(Memory, 1);
    *memory = (Memory){row->track, now, now, g_ptr_array_ref(row->tensors)};
    g_hash_table_replace(self->memories, &memory->track, memory);
  }
  g_hash_table_foreach_remove(self->memories, is_gone, &now);
}

void infer_regions_forget(InferRegions *self)
{
  g_hash_table_remove_all(self->memories);
}
