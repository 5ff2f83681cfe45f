#include "vision/count-places.h"

#include <math.h>
#include <string.h>

static void place_clear(gpointer data)
{
  OmPlace *place = data;
  g_ref_string_release(place->name);
  g_array_unref(place->points);
  g_array_unref(place->classes);
}

static GArray *places_new(void)
{
  GArray *places = g_array_new(FALSE, FALSE, sizeof(OmPlace));
  g_array_set_clear_func(places, place_clear);
  return places;
}

GArray *om_places_copy(GArray *places)
{
  GArray *copy = g_array_append_vals(places_new(), places->data, places->len);
  for (guint i = 0; i < copy->len; i++) {
    OmPlace *place = &g_array_index(copy, OmPlace, i);
    g_ref_string_acquire(place->name);
    g_array_ref(place->points);
    place->classes = g_array_copy(place->classes);
  }
  return copy;
}

/* The point at @index, going round. */
static OmPoint corner(const OmPlace *place, guint index)
{
  return g_array_index(place->points, OmPoint, index < place->points->len ? index : 0);
}

/* Positive if @point is to the right, on the screen, of the way from @a to @b. */
static float turn(OmPoint a, OmPoint b, OmPoint point)
{
  return (b.x - a.x) * (point.y - a.y) - (b.y - a.y) * (point.x - a.x);
}

static gboolean is_astride(OmPoint a, OmPoint b, OmPoint first, OmPoint second)
{
  return turn(a, b, first) * turn(a, b, second) < 0;
}

gboolean om_line_meets(const OmPlace *line, OmPoint from, OmPoint to)
{
  return turn(from, to, corner(line, 0)) * turn(from, to, corner(line, 1)) <= 0;
}

float om_zone_thickness(const OmPlace *zone)
{
  float twice_area = 0, perimeter = 0;
  for (guint i = 0; i < zone->points->len; i++) {
    OmPoint a = corner(zone, i), b = corner(zone, i + 1);
    twice_area += turn(corner(zone, 0), a, b);
    perimeter += hypotf(b.x - a.x, b.y - a.y);
  }
  return fabsf(twice_area) / perimeter;
}

/* As seen from @origin, in sizes of @box. */
static OmPoint relative(OmPoint point, OmPoint origin, const OmBox *box)
{
  return (OmPoint){(point.x - origin.x) / box->width, (point.y - origin.y) / box->height};
}

static float line_depth(const OmPlace *line, OmPoint point, const OmBox *box)
{
  OmPoint a = relative(corner(line, 0), point, box), b = relative(corner(line, 1), point, box);
  return turn(a, b, (OmPoint){0}) / sqrtf((b.x - a.x) * (b.x - a.x) + (b.y - a.y) * (b.y - a.y));
}

static gboolean is_frame_border(OmPoint a, OmPoint b)
{
  return (a.x == b.x && (a.x == 0 || a.x == 1)) || (a.y == b.y && (a.y == 0 || a.y == 1));
}

static float zone_depth(const OmPlace *zone, OmPoint point, const OmBox *box)
{
  gboolean inside = FALSE;
  float nearest = INFINITY;
  for (guint i = 0; i < zone->points->len; i++) {
    OmPoint a = relative(corner(zone, i), point, box), b = relative(corner(zone, i + 1), point, box);
    float dx = b.x - a.x, dy = b.y - a.y;
    if ((a.y > 0) != (b.y > 0) && a.x - a.y * dx / dy > 0)
      inside = !inside;
    /* Nothing jitters across the border of the frame, and feet often stand right on it. */
    if ((dx == 0 && dy == 0) || is_frame_border(corner(zone, i), corner(zone, i + 1)))
      continue;
    float along = -(a.x * dx + a.y * dy) / (dx * dx + dy * dy);
    along = CLAMP(along, 0, 1);
    float x = a.x + along * dx, y = a.y + along * dy;
    nearest = MIN(nearest, x * x + y * y);
  }
  return inside ? sqrtf(nearest) : -sqrtf(nearest);
}

float om_place_depth(const OmPlace *place, OmPoint point, const OmBox *box)
{
  return place->kind == OM_PLACE_LINE ? line_depth(place, point, box) : zone_depth(place, point, box);
}

static gboolean parse_points(GArray *points, const char *text, GError **error)
{
  g_auto(GStrv) numbers = g_strsplit(text, ",", 2 * OM_COUNTER_MAX_POINTS + 1);
  guint count = g_strv_length(numbers);
  if (count > 2 * OM_COUNTER_MAX_POINTS)
    return om_fail(error, OM_ERROR_LIMIT, "it has more than %d points", OM_COUNTER_MAX_POINTS);
  float pair[2];
  for (guint i = 0; i < count; i++) {
    char *number = g_strstrip(numbers[i]), *end;
    double value = g_ascii_strtod(number, &end);
    if (end == number || *end)
      return om_fail(error, OM_ERROR_SETTINGS,
                     "\"%s\" is not a number; put commas between numbers and \";\" between entries", number);
    if (!(value >= 0 && value <= 1))
      return om_fail(error, OM_ERROR_SETTINGS,
                     "%s is outside 0 to 1; give fractions of the frame, not pixels", number);
    pair[i % 2] = value;
    if (i % 2)
      g_array_append_vals(points, &(OmPoint){pair[0], pair[1]}, 1);
  }
  return count % 2 == 0 ||
         om_fail(error, OM_ERROR_SETTINGS, "it has %u numbers, but each point needs an x and a y", count);
}

static gboolean check_line(const OmPlace *line, GError **error)
{
  if (line->points->len != 2)
    return om_fail(error, OM_ERROR_SETTINGS, "it needs two points, as x1,y1,x2,y2, but has %u",
                   line->points->len);
  OmPoint a = corner(line, 0), b = corner(line, 1);
  return hypotf(b.x - a.x, b.y - a.y) > 1e-6f ||
         om_fail(error, OM_ERROR_SETTINGS, "its two ends are the same point");
}

static gboolean check_zone(const OmPlace *zone, GError **error)
{
  if (zone->points->len < 3)
    return om_fail(error, OM_ERROR_SETTINGS, "it needs three points or more, but has %u", zone->points->len);
  for (guint i = 0; i < zone->points->len; i++)
    for (guint j = i + 2; j < zone->points->len; j++) {
      OmPoint a = corner(zone, i), b = corner(zone, i + 1), c = corner(zone, j), d = corner(zone, j + 1);
      gboolean neighbours = i == 0 && j + 1 == zone->points->len;
      if (!neighbours && is_astride(a, b, c, d) && is_astride(c, d, a, b))
        return om_fail(error, OM_ERROR_SETTINGS, "its edges cross; list the corners in order around it");
    }
  return om_zone_thickness(zone) > 1e-6f || om_fail(error, OM_ERROR_SETTINGS, "its points enclose no area");
}

static gboolean parse_entry(GArray *places, OmPlaceKind kind, char *entry, GError **error)
{
  const char *noun = kind == OM_PLACE_LINE ? "line" : "zone";
  char *colon = strrchr(entry, ':');
  if (!colon || colon == entry)
    return om_fail(error, OM_ERROR_SETTINGS, "the %s \"%s\" has no name; write it as name:x,y,x,y", noun,
                   entry);
  *colon = '\0';
  const char *name = g_strchomp(entry), *inner = strchr(name, ':');
  if (inner && strchr(inner, ','))
    return om_fail(error, OM_ERROR_SETTINGS, "\"%s\" runs into the next %s; put \";\" between them", name,
                   noun);
  if (places->len == OM_COUNTER_MAX_PLACES)
    return om_fail(error, OM_ERROR_LIMIT, "there are more than %d lines and zones", OM_COUNTER_MAX_PLACES);
  for (guint i = 0; i < places->len; i++)
    if (g_str_equal(g_array_index(places, OmPlace, i).name, name))
      return om_fail(error, OM_ERROR_SETTINGS,
                     "the name \"%s\" is used twice; give each line and zone its own", name);

  OmPlace place = {g_ref_string_new(name), kind, g_array_new(FALSE, FALSE, sizeof(OmPoint)),
                   .classes = g_array_new(FALSE, FALSE, sizeof(OmClassTally))};
  g_array_append_val(places, place);
  if (parse_points(place.points, colon + 1, error) &&
      (kind == OM_PLACE_LINE ? check_line(&place, error) : check_zone(&place, error)))
    return TRUE;
  g_prefix_error(error, "%s \"%s\": ", noun, name);
  return FALSE;
}

static gboolean parse_list(GArray *places, OmPlaceKind kind, const char *text, GError **error)
{
  if (!text)
    return TRUE;
  if (!g_utf8_validate(text, -1, NULL))
    return om_fail(error, OM_ERROR_SETTINGS, "the names of lines and zones must be UTF-8 text");
  g_auto(GStrv) entries = g_strsplit_set(text, ";", -1);
  for (char **entry = entries; *entry; entry++)
    if (*g_strstrip(*entry) && !parse_entry(places, kind, *entry, error))
      return FALSE;
  return TRUE;
}

GArray *om_places_parse(const char *lines, const char *zones, GError **error)
{
  g_autoptr(GArray) places = places_new();
  if (!parse_list(places, OM_PLACE_LINE, lines, error) || !parse_list(places, OM_PLACE_ZONE, zones, error))
    return NULL;
  return g_steal_pointer(&places);
}
