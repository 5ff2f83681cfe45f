/* Recovers the strides, dilations and pads of a fused convolution. */
#include "import/lift/machine-code.h"
#include "import/lift/window.h"

#include <string.h>

#define MAX_STRIDE 63
#define FROM_CODE "read from the kernel's machine code"
#define NOT_IN_CODE "the kernel's machine code does not show it"

static gboolean is_measured(const Window *w)
{
  return w->in[0] > 0 && w->in[1] > 0 && w->out[0] > 0 && w->out[1] > 0;
}

/* The most padding before the picture that can go with the output's size. */
static int64_t most_before(const Window *w, int axis)
{
  return MIN(window_shortfall(w, axis) + w->strides[axis] - 1, window_span(w, axis) - 1);
}

static int64_t least_before(const Window *w, int axis)
{
  return MAX(window_shortfall(w, axis) - (window_span(w, axis) - 1), 0);
}

static gboolean fits(const Window *w, int axis)
{
  return least_before(w, axis) <= most_before(w, axis);
}

static gboolean take_smallest_strides(Window *w)
{
  for (int axis = 0; axis < 2; axis++)
    for (w->strides[axis] = 1; !fits(w, axis); w->strides[axis]++)
      if (w->strides[axis] == MAX_STRIDE) {
        w->strides[axis] = 1;
        return FALSE;
      }
  return TRUE;
}

static void infer_steps(Op *op, Window *w)
{
  gboolean pointwise = w->size[0] == 1 && w->size[1] == 1, known = FALSE;
  const char *rule = FROM_CODE;
  if (pointwise) {
    known = is_measured(w) && take_smallest_strides(w);
    rule = known ? "the smallest that fits the shapes of a 1x1 filter" : "the shapes do not show it";
  } else if (w->size[0] == w->in[0] && w->size[1] == w->in[1] && w->out[0] == 1 && w->out[1] == 1) {
    known = TRUE;
    rule = "the filter covers the whole picture";
  } else {
    known = om_machine_code_find_steps(op->code, w->size, w->strides, w->dilations) &&
            (!is_measured(w) || (fits(w, 0) && fits(w, 1)));
  }
  if (!known && !pointwise) {
    rule = NOT_IN_CODE;
    w->dilations[0] = w->dilations[1] = 1;
    if (is_measured(w))
      take_smallest_strides(w);
  }
  lift_settle_ints(op, "strides", w->strides, 2, known, rule);
  if (!pointwise)
    lift_settle_ints(op, "dilations", w->dilations, 2, known, rule);
}

/* Files from before the compiler named the framework are TensorFlow's if they are in NHWC order. */
static gboolean is_from_tensorflow(const Op *op)
{
  Framework framework = op->lifter->framework;
  return framework == FRAMEWORK_TENSORFLOW || (framework == FRAMEWORK_UNKNOWN && op->nhwc);
}

/* TensorFlow puts the odd pixel last. The others pad both ends alike, by half the window if that fits. */
static int64_t habitual_before(const Op *op, const Window *w, int axis)
{
  int64_t total = MAX(window_shortfall(w, axis), 0), half = (window_span(w, axis) - 1) / 2;
  int64_t most = window_shortfall(w, axis) + w->strides[axis] - 1;
  if (is_from_tensorflow(op))
    return total / 2;
  if (2 * half >= total && 2 * half <= most)
    return half;
  return total + total % 2 <= most ? (total + 1) / 2 : total / 2;
}

static void set_before(Window *w, int axis, int64_t before)
{
  int64_t least_after = MAX(window_shortfall(w, axis) - before, 0);
  gboolean alike = before >= least_after && 2 * before < window_shortfall(w, axis) + w->strides[axis];
  w->pads[2 * axis] = before;
  w->pads[2 * axis + 1] = alike ? before : least_after;
}

static void settle_by_habit(Op *op, Window *w)
{
  const char *rule = is_from_tensorflow(op) ? "TensorFlow's SAME or VALID, as in the rest of the model"
                                            : "both ends alike, as in the rest of the model";
  lift_settle_ints(op, "pads", w->pads, 4, TRUE, rule);
  OmInference *inference = op->lifter->inferences->pdata[op->lifter->inferences->len - 1];
  if (g_str_equal(inference->rule, rule))
    g_ptr_array_add(op->lifter->habitual, inference);
}

static void infer_pads(Op *op, Window *w)
{
  int64_t habit[2] = {habitual_before(op, w, 0), habitual_before(op, w, 1)}, top, left;
  set_before(w, 0, habit[0]);
  set_before(w, 1, habit[1]);
  int64_t least = window_shortfall(w, 1);
  gboolean fixed_rows = least_before(w, 0) >= most_before(w, 0);
  if (fixed_rows && least_before(w, 1) >= most_before(w, 1)) {
    set_before(w, 0, least_before(w, 0));
    set_before(w, 1, least_before(w, 1));
    lift_settle_ints(op, "pads", w->pads, 4, TRUE, "the shapes allow no other");
  } else if (om_machine_code_find_padding(op->code, w->in, least, least + w->strides[1] - 1, &top, &left)) {
    /* The first tile's padding may be computed and so not be among the constants: the top is a
     * lower bound. */
    gboolean habitual = left == habit[1] && top <= habit[0];
    gboolean known = habitual || ((top == left || fixed_rows || top == most_before(w, 0)) &&
                                  top >= least_before(w, 0) && top <= most_before(w, 0));
    op->lifter->habit_broken |= !habitual;
    if (known && !habitual) {
      set_before(w, 0, top);
      set_before(w, 1, left);
    }
    lift_settle_ints(op, "pads", w->pads, 4, known, known ? FROM_CODE : NOT_IN_CODE);
  } else if (lift_count_passes(op, "Pad") || lift_count_originals(op, "Pad")) {
    lift_settle_ints(op, "pads", w->pads, 4, FALSE, "a Pad operator was folded into it");
  } else if (op->lifter->framework == FRAMEWORK_CAFFE) {
    lift_settle_ints(op, "pads", w->pads, 4, TRUE, "Caffe pads both ends alike");
  } else {
    settle_by_habit(op, w);
  }
}

void lift_infer_window(Op *op, Window *window)
{
  if (!lift_check_window(op, window))
    return;
  infer_steps(op, window);
  if (!lift_check_window(op, window))
    return;
  if (is_measured(window) && fits(window, 0) && fits(window, 1)) {
    infer_pads(op, window);
    return;
  }
  for (int axis = 0; axis < 2; axis++)
    if (is_measured(window))
      set_before(window, axis, MAX(window_shortfall(window, axis) + 1, 0) / 2);
    else
      window->pads[2 * axis] = window->pads[2 * axis + 1] = (window_span(window, axis) - 1) / 2;
  lift_settle_ints(op, "pads", window->pads, 4, FALSE, "the shapes do not show it");
}

void lift_note_padding(Op *op, const Window *window)
{
  for (int axis = 0; !op->lifter->error && is_measured(window) && axis < 2; axis++)
    op->lifter->habit_broken |= window->pads[2 * axis] != habitual_before(op, window, axis);
}

/* A transposed convolution is the ordinary one from its output to its input, run backwards. */
void lift_infer_transposed_window(Op *op, Window *window)
{
  Window forward = *window;
  memcpy(forward.in, window->out, sizeof forward.in);
  memcpy(forward.out, window->in, sizeof forward.out);
  if (!is_measured(&forward))
    lift_fail(op, OM_ERROR_UNSUPPORTED, "the size of its result is not known");
  if (!lift_check_window(op, &forward))
    return;
  /* Its kernel spreads the input out and then convolves with a stride of 1. */
  int64_t unit[2];
  gboolean known = om_machine_code_find_steps(op->code, window->size, unit, forward.dilations);
  lift_settle_ints(op, "dilations", forward.dilations, 2, known, known ? FROM_CODE : NOT_IN_CODE);
  known = TRUE;
  for (int axis = 0; lift_check_window(op, &forward) && axis < 2; axis++) {
    int count = 0;
    int64_t found = 1;
    for (forward.strides[axis] = 1; forward.strides[axis] <= MAX_STRIDE; forward.strides[axis]++)
      if (fits(&forward, axis) && window_shortfall(&forward, axis) < window_span(&forward, axis) && !count++)
        found = forward.strides[axis];
    /* A whole ratio of the sides is the likeliest, but no proof: 16 pixels at a stride of 32 can make 34
     * x 16. */
    forward.strides[axis] = forward.in[axis] % forward.out[axis] == 0 && forward.out[axis] > 1
                                ? forward.in[axis] / forward.out[axis]
                                : found;
    known &= count == 1 || forward.out[axis] == 1;
  }
  lift_settle_ints(op, "strides", forward.strides, 2, known,
                   known ? "the shapes allow no other" : "the shapes allow several");
  if (!lift_check_window(op, &forward))
    return;
  for (int axis = 0; axis < 2; axis++) {
    int64_t total = MAX(window_shortfall(&forward, axis), 0);
    forward.pads[2 * axis] = is_from_tensorflow(op) ? total / 2 : (total + 1) / 2;
    forward.pads[2 * axis + 1] = total - forward.pads[2 * axis];
  }
  if (forward.pads[0] + forward.pads[1] + forward.pads[2] + forward.pads[3] == 0)
    lift_settle_ints(op, "pads", forward.pads, 4, TRUE, "the shapes leave nothing to crop");
  else
    settle_by_habit(op, &forward);
  memcpy(window->strides, forward.strides, sizeof window->strides);
  memcpy(window->dilations, forward.dilations, sizeof window->dilations);
  memcpy(window->pads, forward.pads, sizeof window->pads);
}
