/* Counts tracked objects that cross lines, and that enter, stay in and leave zones.
 * Labels are interned, as in om/results.h; names live as long as the OmCounts that holds them. */
#pragma once

#include <om/results.h>

G_BEGIN_DECLS

#define OM_COUNTER_MAX_PLACES 256 /* lines and zones together */
#define OM_COUNTER_MAX_POINTS 256 /* of one zone */

typedef struct {
  float x, y;
} OmPoint;

typedef enum { OM_PLACE_LINE, OM_PLACE_ZONE } OmPlaceKind;

/* For a line, the crossings in each direction: "in" is towards the right hand of someone who walks on the
 * picture from its first point to its second. For a zone, entries and exits; the difference is its occupancy.
 */
typedef struct {
  guint64 in, out;
} OmTally;

typedef struct {
  const char *label; /* (nullable) */
  int class_id;
  OmTally tally;
} OmClassTally;

/* A line or a zone, with its totals so far. */
typedef struct {
  GRefString *name;
  OmPlaceKind kind;
  GArray *points;  /* (element-type OmPoint) in fractions of the frame */
  OmTally tally;   /* of all classes */
  GArray *classes; /* (element-type OmClassTally) in order of appearance */
} OmPlace;

typedef enum { OM_EVENT_CROSS, OM_EVENT_ENTER, OM_EVENT_LEAVE } OmEventType;

typedef struct {
  OmEventType type;
  const char *name; /* of the line or zone */
  guint64 track;
  const char *label; /* (nullable) */
  int class_id;
  gboolean inward;   /* which half of the tally it added to */
  guint64 occupancy; /* enter and leave: objects of any class in the zone afterwards */
  double dwell;      /* leave: seconds spent in the zone */
} OmEvent;

/* "cross", "enter" or "leave" */
OM_API const char *om_event_type_name(OmEventType type);

/* The state after one frame. It never changes, and may outlive its counter.
 * Thread-safety: any thread may read, reference and release it. */
typedef struct {
  GArray *places; /* (element-type OmPlace) the lines, then the zones */
  GArray *events; /* (element-type OmEvent) of this frame */
} OmCounts;

OM_API OmCounts *om_counts_ref(OmCounts *counts);
OM_API void om_counts_unref(OmCounts *counts);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmCounts, om_counts_unref)

/* The point of a box that stands for the object: its centre, or the middle of its lower edge. */
typedef enum { OM_ANCHOR_CENTRE, OM_ANCHOR_BOTTOM } OmAnchor;

typedef struct {
  const char *lines; /* (nullable) "door:0.1,0.5,0.9,0.5;gate:..." */
  const char *zones; /* (nullable) "till:x,y,x,y,x,y;..." */
  OmAnchor anchor;
  float margin;    /* how far past an edge an object must be to have passed it, as a share of its own size */
  int64_t max_age; /* nanoseconds after which an object that vanished has left its zones */
} OmCounterOptions;

#define OM_COUNTER_DEFAULTS ((OmCounterOptions){.margin = 0.2f, .max_age = 2000000000})

/* Thread-safety: one thread at a time. */
typedef struct OmCounter OmCounter;

/* Fails, naming the entry, if a line or zone is badly written. Returns: (transfer full) (nullable) */
OM_API OmCounter *om_counter_new(const OmCounterOptions *options, GError **error) G_GNUC_WARN_UNUSED_RESULT;
OM_API void om_counter_free(OmCounter *counter);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmCounter, om_counter_free)

/* Takes the next frame, captured at @time nanoseconds (0 or more). Only detected objects with a track count,
 * so a frame that was not analysed changes nothing. A step back in time resets the counter.
 * Returns: (transfer full) */
OM_API OmCounts *om_counter_update(OmCounter *counter, const OmResults *results, int64_t time)
    G_GNUC_WARN_UNUSED_RESULT;
/* Forgets every object, as after a seek; those in a zone leave it with the next frame. The totals stay. */
OM_API void om_counter_reset(OmCounter *counter);

G_END_DECLS
