#include "vision/geometry.h"

static GArray *array_ref(GArray *array)
{
  return array ? g_array_ref(array) : NULL;
}

static OmTensor *tensor_ref(OmTensor *tensor)
{
  return tensor ? om_tensor_ref(tensor) : NULL;
}

static GRefString *text_ref(GRefString *text)
{
  return text ? g_ref_string_acquire(text) : NULL;
}

static OmMask mask_copy(const OmMask *mask)
{
  return (OmMask){tensor_ref(mask->pixels), mask->area, mask->labels ? g_ptr_array_ref(mask->labels) : NULL};
}

void om_mask_clear(OmMask *mask)
{
  g_clear_pointer(&mask->pixels, om_tensor_unref);
  g_clear_pointer(&mask->labels, g_ptr_array_unref);
}

void om_object_init_copy(OmObject *to, const OmObject *from)
{
  *to = *from;
  to->keypoints = array_ref(from->keypoints);
  to->mask = mask_copy(&from->mask);
  to->classes = array_ref(from->classes);
  to->embedding = tensor_ref(from->embedding);
  to->source = text_ref(from->source);
}

void om_object_clear(OmObject *object)
{
  g_clear_pointer(&object->keypoints, g_array_unref);
  om_mask_clear(&object->mask);
  g_clear_pointer(&object->classes, g_array_unref);
  g_clear_pointer(&object->embedding, om_tensor_unref);
  g_clear_pointer(&object->source, g_ref_string_release);
}

/* Ids are never reused in a frame: a tensor meta may still name an object that was removed. */
typedef struct {
  OmResults results;
  guint last_id;
} Results;

OmResults *om_results_new(int width, int height)
{
  Results *self = g_new0(Results, 1);
  self->results = (OmResults){width, height, .objects = g_array_new(FALSE, TRUE, sizeof(OmObject))};
  g_array_set_clear_func(self->results.objects, (GDestroyNotify)om_object_clear);
  return &self->results;
}

OmResults *om_results_copy(const OmResults *results)
{
  OmResults *copy = om_results_new(results->width, results->height);
  ((Results *)copy)->last_id = ((const Results *)results)->last_id;
  copy->analysed = results->analysed;
  copy->tracked = results->tracked;
  g_array_set_size(copy->objects, results->objects->len);
  for (guint i = 0; i < results->objects->len; i++)
    om_object_init_copy(om_results_get_object(copy, i), om_results_get_object(results, i));
  copy->classes = array_ref(results->classes);
  copy->embedding = tensor_ref(results->embedding);
  copy->segmentation = mask_copy(&results->segmentation);
  copy->vocabularies = results->vocabularies ? g_ptr_array_ref(results->vocabularies) : NULL;
  return copy;
}

void om_results_free(OmResults *results)
{
  if (!results)
    return;
  g_array_unref(results->objects);
  g_clear_pointer(&results->classes, g_array_unref);
  om_tensor_unref(results->embedding);
  om_mask_clear(&results->segmentation);
  g_clear_pointer(&results->vocabularies, g_ptr_array_unref);
  g_free(results);
}

OmObject *om_results_add_object(OmResults *results, const OmObject *object)
{
  OmObject copy;
  om_object_init_copy(&copy, object);
  copy.id = ++((Results *)results)->last_id;
  g_array_append_val(results->objects, copy);
  return om_results_get_object(results, results->objects->len - 1);
}

OmObject *om_results_get_object(const OmResults *results, guint index)
{
  return index < results->objects->len ? &g_array_index(results->objects, OmObject, index) : NULL;
}

static int compare_ids(gconstpointer first, gconstpointer second)
{
  const OmObject *a = first, *b = second;
  return (a->id > b->id) - (a->id < b->id);
}

OmObject *om_results_find_object(const OmResults *results, guint id)
{
  /* Ids ascend, unless the application has put the objects in an order of its own. */
  guint index;
  if (g_array_binary_search(results->objects, &(OmObject){.id = id}, compare_ids, &index))
    return om_results_get_object(results, index);
  for (index = 0; index < results->objects->len; index++)
    if (om_results_get_object(results, index)->id == id)
      break;
  return om_results_get_object(results, index);
}
