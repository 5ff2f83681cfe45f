/* Association after ByteTrack: strong detections go first, and weak ones only continue tracks. Its rounds are
 * ranks of one affinity here, so a single pass of the matcher settles them all. Boxes are kept in fractions
 * of the frame, which lets its size change. */
#include "vision/track-match.h"
#include "vision/track-motion.h"

#include <math.h>
#include <om/tracker.h>

/* Least overlaps with the predicted box. */
#define STRONG_IOU 0.2f
#define WEAK_IOU 0.4f
#define OTHER_CLASS_IOU 0.5f
/* Overlap that is worth as much as the whole range of scores. */
#define SCORE_WEIGHT 0.5f
/* A detection is a second box for a tracked object if it has another label and overlaps this much, or if it
 * has the same, is not sure, and so much of the smaller box lies within the larger. */
#define TWIN_IOU 0.7f
#define NESTED_SHARE 0.8f
/* A track gets its id at its second detection, or at once from one this sure. */
#define SURE_SCORE 0.6f
#define TENTATIVE_SECONDS 0.5f
/* With too little overlap, a pair must lie within so many deviations and sizes, and be of like size. */
#define REACH_DEVIATIONS 2.5f
#define REACH_SIZES 2.0f
#define REACH_RESIZE 1.5f
/* Cosines between embeddings: what says nothing either way, and what lets a lost object turn up further off.
 */
#define NEUTRAL_COSINE 0.85f
#define SAME_COSINE 0.92f
#define APPEARANCE_WEIGHT 4.0f
#define APPEARANCE_REACH_SIZES 6.0f
#define APPEARANCE_MEMORY 0.9f

typedef struct {
  guint64 id; /* 0 while tentative */
  OmMotion motion;
  int64_t seen;
  gboolean in_view;  /* detected in the last analysed frame */
  OmObject object;   /* as last detected, without its embedding */
  float *appearance; /* (nullable) a running mean of its embeddings, of unit length */
  size_t appearance_length;
  /* For the frame in hand. */
  OmBox expected;
  float reach; /* in sizes of the box */
} Track;

struct OmTracker {
  OmTrackerOptions options;
  GArray *tracks; /* Track */
  guint64 last_id;
  int64_t time;
  gboolean started; /* a frame has been analysed */
  OmMatcher *matcher;
  /* The usable detections of the frame in hand. */
  GPtrArray *objects;
  GArray *boxes;
};

static void track_clear(gpointer data)
{
  Track *track = data;
  om_object_clear(&track->object);
  g_free(track->appearance);
}

OmTracker *om_tracker_new(const OmTrackerOptions *options)
{
  OmTracker *tracker = g_new0(OmTracker, 1);
  tracker->options = *options;
  tracker->tracks = g_array_new(FALSE, TRUE, sizeof(Track));
  g_array_set_clear_func(tracker->tracks, track_clear);
  tracker->matcher = om_matcher_new();
  tracker->objects = g_ptr_array_new();
  tracker->boxes = g_array_new(FALSE, FALSE, sizeof(OmBox));
  return tracker;
}

void om_tracker_free(OmTracker *tracker)
{
  g_array_unref(tracker->tracks);
  om_matcher_free(tracker->matcher);
  g_ptr_array_unref(tracker->objects);
  g_array_unref(tracker->boxes);
  g_free(tracker);
}

void om_tracker_reset(OmTracker *tracker)
{
  g_array_set_size(tracker->tracks, 0);
  tracker->started = FALSE;
}

guint om_tracker_get_size(const OmTracker *tracker)
{
  return tracker->tracks->len;
}

static Track *get_track(const OmTracker *tracker, guint index)
{
  return &g_array_index(tracker->tracks, Track, index);
}

static const OmBox *get_box(const OmTracker *tracker, guint index)
{
  return &g_array_index(tracker->boxes, OmBox, index);
}

static float seconds_unseen(const OmTracker *tracker, const Track *track)
{
  return (tracker->time - track->seen) * 1e-9f;
}

static float dot(const float *a, const float *b, size_t length)
{
  /* Separate sums, which the compiler may keep in one vector. */
  float sums[8] = {0}, sum = 0;
  size_t i = 0;
  for (; i + 8 <= length; i += 8)
    for (int lane = 0; lane < 8; lane++)
      sums[lane] += a[i + lane] * b[i + lane];
  for (; i < length; i++)
    sum += a[i] * b[i];
  for (int lane = 0; lane < 8; lane++)
    sum += sums[lane];
  return sum;
}

static float compare_appearance(const Track *track, const OmObject *object)
{
  if (!track->appearance || !object->embedding ||
      om_tensor_count(object->embedding) != track->appearance_length)
    return NEUTRAL_COSINE;
  float cosine = dot(track->appearance, object->embedding->data, track->appearance_length);
  return isfinite(cosine) ? cosine : NEUTRAL_COSINE;
}

static void learn_appearance(Track *track, const OmTensor *embedding)
{
  size_t length = om_tensor_count(embedding);
  const float *seen = embedding->data;
  if (!isnormal(dot(seen, seen, length)))
    return;
  if (length != track->appearance_length) {
    g_free(track->appearance);
    track->appearance = g_memdup2(seen, length * sizeof(float));
    track->appearance_length = length;
  }
  float *mean = track->appearance;
  for (size_t i = 0; i < length; i++)
    mean[i] = APPEARANCE_MEMORY * mean[i] + (1 - APPEARANCE_MEMORY) * seen[i];
  float scale = 1 / sqrtf(dot(mean, mean, length));
  for (size_t i = 0; i < length; i++)
    mean[i] *= scale;
}

static gboolean is_like_size(const OmBox *a, const OmBox *b)
{
  return a->width < b->width * REACH_RESIZE && b->width < a->width * REACH_RESIZE &&
         a->height < b->height * REACH_RESIZE && b->height < a->height * REACH_RESIZE;
}

/* The lowest rank, from 0 to 1, where looks count for more than @nearness. */
static float rate_doubtful(float cosine, float nearness)
{
  return (1 + APPEARANCE_WEIGHT * (1 + cosine) + nearness) / (2 + 2 * APPEARANCE_WEIGHT);
}

/* For a pair that hardly overlaps, as when an object is fast, frames are few or it was hidden. */
static float rate_by_distance(const Track *track, const OmObject *object, const OmBox *box)
{
  /* One that was lost may have stopped, or never have moved as fast as it seemed to. */
  OmBox last = om_motion_predict(&track->motion, 0);
  if (!track->in_view && om_box_iou(&last, box) >= WEAK_IOU)
    return rate_doubtful(compare_appearance(track, object), om_box_iou(&last, box) / 2);
  if (!is_like_size(box, &track->expected))
    return 0;
  float dx = (om_box_centre_x(box) - om_box_centre_x(&track->expected)) / track->expected.width;
  float dy = (om_box_centre_y(box) - om_box_centre_y(&track->expected)) / track->expected.height;
  float distance = sqrtf(dx * dx + dy * dy);
  if (distance > track->reach && track->in_view)
    return 0;
  float cosine = compare_appearance(track, object);
  if (distance > track->reach && cosine < SAME_COSINE)
    return 0;
  return rate_doubtful(cosine, 0.5f / (1 + distance));
}

static inline gboolean is_same_source(const OmObject *a, const OmObject *b)
{
  return a->source == b->source || g_strcmp0(a->source, b->source) == 0;
}

static float rate_pair(guint seeker, guint index, gpointer data)
{
  const OmTracker *tracker = data;
  const Track *track = get_track(tracker, seeker);
  const OmObject *object = tracker->objects->pdata[index];
  const OmBox *box = get_box(tracker, index);
  if (!is_same_source(object, &track->object))
    return 0;
  gboolean strong = object->score >= tracker->options.threshold;
  gboolean same_class = object->class_id == track->object.class_id;
  float overlap = om_box_iou(&track->expected, box);
  if (overlap < (!same_class ? OTHER_CLASS_IOU : strong ? STRONG_IOU : WEAK_IOU))
    return strong && same_class ? rate_by_distance(track, object, box) : 0;

  float cosine = compare_appearance(track, object);
  if (!track->in_view && cosine < NEUTRAL_COSINE)
    return rate_doubtful(cosine, (1 + overlap) / 2);
  float fit = overlap + APPEARANCE_WEIGHT * (cosine - NEUTRAL_COSINE);
  fit += (same_class ? 0.2f : 0) + (track->in_view ? 0.1f : 0);
  /* Scores change gradually, and of two that overlap the one in front has the higher. */
  fit -= SCORE_WEIGHT * fabsf(object->score - track->object.score);
  int rank = (track->id ? 2 : 0) + (strong ? 1 : 0);
  return 1 + 4 * rank + CLAMP(fit + 2, 0, 4);
}

static void observe(OmTracker *tracker, Track *track, OmObject *object, gboolean confirm)
{
  if (!track->id && confirm)
    track->id = ++tracker->last_id;
  object->track = track->id;
  track->seen = tracker->time;
  track->in_view = TRUE;
  if (object->embedding)
    learn_appearance(track, object->embedding);
  om_object_clear(&track->object);
  om_object_init_copy(&track->object, object);
  g_clear_pointer(&track->object.embedding, om_tensor_unref);
}

static void collect_detections(OmTracker *tracker, OmResults *results)
{
  g_ptr_array_set_size(tracker->objects, 0);
  g_array_set_size(tracker->boxes, results->objects->len);
  for (guint i = 0; i < results->objects->len; i++) {
    OmObject *object = &g_array_index(results->objects, OmObject, i);
    object->track = 0;
    if (om_box_to_fractions(&g_array_index(tracker->boxes, OmBox, tracker->objects->len), &object->box,
                            results))
      g_ptr_array_add(tracker->objects, object);
  }
}

static const guint *match(OmTracker *tracker)
{
  om_matcher_begin(tracker->matcher, get_box(tracker, 0), tracker->objects->len, tracker->tracks->len);
  for (guint i = 0; i < tracker->tracks->len; i++) {
    Track *track = get_track(tracker, i);
    float seconds = seconds_unseen(tracker, track);
    track->expected = om_motion_predict(&track->motion, seconds);
    track->reach = MIN(REACH_DEVIATIONS * om_motion_spread(&track->motion, seconds), REACH_SIZES);
    float reach = track->appearance && !track->in_view ? APPEARANCE_REACH_SIZES : MAX(track->reach, 0.8f);
    OmBox window = om_box_grow(&track->expected, 2 * reach);
    if (!track->in_view) {
      OmBox last = om_motion_predict(&track->motion, 0);
      window = om_box_enclose(&window, &last);
    }
    om_matcher_seek(tracker->matcher, i, &window, rate_pair, tracker);
  }
  return om_matcher_finish(tracker->matcher);
}

typedef struct {
  const OmTracker *tracker;
  gboolean found;
} TwinSearch;

static float find_twin(guint seeker, guint index, gpointer data)
{
  TwinSearch *search = data;
  const OmObject *object = search->tracker->objects->pdata[seeker];
  const OmObject *other = search->tracker->objects->pdata[index];
  if (seeker == index || !other->track || !is_same_source(other, object))
    return 0;
  const OmBox *a = get_box(search->tracker, seeker), *b = get_box(search->tracker, index);
  float overlap = om_box_iou(a, b), area_a = a->width * a->height, area_b = b->width * b->height;
  float shared = overlap * (area_a + area_b) / (1 + overlap);
  search->found |= other->class_id != object->class_id
                       ? overlap > TWIN_IOU
                       : object->score < SURE_SCORE && shared > NESTED_SHARE * MIN(area_a, area_b);
  return 0;
}

static gboolean has_tracked_twin(OmTracker *tracker, guint index)
{
  TwinSearch search = {tracker};
  OmBox window = om_box_grow(get_box(tracker, index), 1.5f);
  om_matcher_seek(tracker->matcher, index, &window, find_twin, &search);
  return search.found;
}

static void associate(OmTracker *tracker)
{
  const guint *seekers = match(tracker);
  for (guint i = 0; i < tracker->tracks->len; i++)
    get_track(tracker, i)->in_view = FALSE;
  for (guint i = 0; i < tracker->objects->len; i++) {
    if (seekers[i] == OM_UNMATCHED)
      continue;
    Track *track = get_track(tracker, seekers[i]);
    OmObject *object = tracker->objects->pdata[i];
    om_motion_observe(&track->motion, get_box(tracker, i), seconds_unseen(tracker, track));
    observe(tracker, track, object,
            !track->id && object->score >= tracker->options.threshold && !has_tracked_twin(tracker, i));
  }
  for (guint i = 0; i < tracker->objects->len; i++) {
    OmObject *object = tracker->objects->pdata[i];
    if (seekers[i] != OM_UNMATCHED || !(object->score >= tracker->options.threshold) ||
        has_tracked_twin(tracker, i))
      continue;
    g_array_set_size(tracker->tracks, tracker->tracks->len + 1);
    Track *track = get_track(tracker, tracker->tracks->len - 1);
    om_motion_start(&track->motion, get_box(tracker, i));
    /* What the first frame shows was there before it, and needs no second look. */
    observe(tracker, track, object, object->score >= SURE_SCORE || !tracker->started);
  }
}

static int compare_last_seen_first(gconstpointer first, gconstpointer second)
{
  const Track *a = first, *b = second;
  return a->in_view != b->in_view ? b->in_view - a->in_view : (a->seen < b->seen) - (a->seen > b->seen);
}

/* A track ages only once a model has looked for it in vain, so ids last however far apart analysed frames
 * are. */
static void forget_lost(OmTracker *tracker)
{
  guint in_view = 0;
  for (guint i = tracker->tracks->len; i-- > 0;) {
    const Track *track = get_track(tracker, i);
    if (track->in_view)
      in_view++;
    else if (tracker->time - track->seen > tracker->options.max_age ||
             (!track->id && seconds_unseen(tracker, track) > TENTATIVE_SECONDS))
      g_array_remove_index_fast(tracker->tracks, i);
  }
  if (tracker->tracks->len > in_view + OM_TRACKER_MAX_LOST) {
    g_array_sort(tracker->tracks, compare_last_seen_first);
    g_array_set_size(tracker->tracks, in_view + OM_TRACKER_MAX_LOST);
  }
}

/* Moves @object, with all that hangs from it, so that its box becomes @to. */
static void move_object(OmObject *object, const OmBox *to)
{
  float scale_x = to->width / object->box.width, scale_y = to->height / object->box.height;
  g_autoptr(GArray) shared = object->keypoints;
  object->keypoints = shared ? g_array_copy(shared) : NULL;
  om_object_transform(object, &(OmAffine){scale_x, 0, to->x - object->box.x * scale_x, 0, scale_y,
                                          to->y - object->box.y * scale_y});
}

static void carry(OmTracker *tracker, OmResults *results)
{
  guint first = results->objects->len;
  g_autoptr(GHashTable) new_ids = g_hash_table_new(NULL, NULL);
  for (guint i = 0; i < tracker->tracks->len; i++) {
    const Track *track = get_track(tracker, i);
    if (!track->in_view || tracker->time - track->seen > tracker->options.max_age)
      continue;
    OmBox box = om_motion_predict(&track->motion, seconds_unseen(tracker, track));
    box = (OmBox){box.x * results->width, box.y * results->height, box.width * results->width,
                  box.height * results->height};
    OmBox clipped = box;
    if (!om_box_clip(&clipped, results->width, results->height))
      continue;
    OmObject *object = om_results_add_object(results, &track->object);
    move_object(object, &box);
    object->box = clipped;
    object->predicted = TRUE;
    g_hash_table_insert(new_ids, GUINT_TO_POINTER(track->object.id), GUINT_TO_POINTER(object->id));
  }
  for (guint i = first; i < results->objects->len; i++) {
    OmObject *object = &g_array_index(results->objects, OmObject, i);
    if (object->parent)
      object->parent = GPOINTER_TO_UINT(g_hash_table_lookup(new_ids, GUINT_TO_POINTER(object->parent)));
  }
}

void om_tracker_update(OmTracker *tracker, OmResults *results, int64_t time)
{
  if (time < tracker->time)
    om_tracker_reset(tracker);
  tracker->time = time;
  results->tracked = TRUE;
  if (!results->analysed) {
    carry(tracker, results);
    return;
  }
  forget_lost(tracker);
  collect_detections(tracker, results);
  associate(tracker);
  tracker->started = TRUE;
}
