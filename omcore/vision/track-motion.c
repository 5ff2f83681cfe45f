#include "vision/track-motion.h"

#include "vision/geometry.h"

#include <math.h>

/* Variances, in sizes of the box and seconds. */
#define DETECTION_NOISE (0.06f * 0.06f)
#define FIRST_RATE_NOISE (2.5f * 2.5f)
#define VALUE_DRIFT 0.02f /* gained in a second */
#define RATE_DRIFT 0.3f

/* A box shrinks as something covers it, which says little of its size later on. */
#define MAX_GROWTH_SECONDS 0.25f

void om_motion_start(OmMotion *motion, const OmBox *box)
{
  *motion = (OmMotion){.value = {om_box_centre_x(box), om_box_centre_y(box), box->width, box->height},
                       .value_variance = DETECTION_NOISE,
                       .rate_variance = FIRST_RATE_NOISE};
}

static void predict_values(const OmMotion *motion, float seconds, float values[4])
{
  for (int i = 0; i < 2; i++)
    values[i] = motion->value[i] + motion->rate[i] * seconds;
  for (int i = 2; i < 4; i++)
    values[i] =
        MAX(motion->value[i] + motion->rate[i] * MIN(seconds, MAX_GROWTH_SECONDS), motion->value[i] / 2);
}

static float predict_variance(const OmMotion *motion, float t)
{
  return motion->value_variance +
         t * (2 * motion->covariance + VALUE_DRIFT + t * (motion->rate_variance + t * RATE_DRIFT / 3));
}

void om_motion_observe(OmMotion *motion, const OmBox *box, float seconds)
{
  float expected[4], seen[4] = {om_box_centre_x(box), om_box_centre_y(box), box->width, box->height};
  predict_values(motion, seconds, expected);
  float variance = predict_variance(motion, seconds);
  float covariance = motion->covariance + seconds * (motion->rate_variance + seconds * RATE_DRIFT / 2);
  float value_gain = variance / (variance + DETECTION_NOISE);
  float rate_gain = covariance / (variance + DETECTION_NOISE);
  for (int i = 0; i < 4; i++) {
    motion->value[i] = expected[i] + value_gain * (seen[i] - expected[i]);
    motion->rate[i] += rate_gain * (seen[i] - expected[i]);
  }
  motion->value_variance = value_gain * DETECTION_NOISE;
  motion->covariance = rate_gain * DETECTION_NOISE;
  motion->rate_variance += seconds * RATE_DRIFT - rate_gain * covariance;
}

OmBox om_motion_predict(const OmMotion *motion, float seconds)
{
  float values[4];
  predict_values(motion, seconds, values);
  return (OmBox){values[0] - values[2] / 2, values[1] - values[3] / 2, values[2], values[3]};
}

float om_motion_spread(const OmMotion *motion, float seconds)
{
  return sqrtf(predict_variance(motion, seconds) + DETECTION_NOISE);
}
