/* Which member of a fused operator reads what. As text: "Conv2D(in0,in1,in2) Sigmoid(m0) Mul(m0,m1)", where
 * inN is an input of the fused operator and mN the result of an earlier member. */
#pragma once

#include "import/lift/lifter.h"

#define MAX_NAMED_MEMBERS 24
/* With those that a fix_pipe stage adds. */
#define MAX_MEMBERS (MAX_NAMED_MEMBERS + 3)
#define MAX_SOURCES 5
#define MAX_FUSED_INPUTS 128

typedef struct {
  gboolean is_member;
  int index;
} Source;

typedef struct {
  const OpType *type;
  int n_sources;
  Source sources[MAX_SOURCES];
} Member;

typedef struct {
  int count;
  Member members[MAX_MEMBERS];
} Wiring;

/* Returns: (transfer full) */
char *wiring_to_text(const Wiring *wiring);
/* FALSE if @text is malformed, or names a type that cannot be a member or a source that @op lacks. */
gboolean wiring_parse(Wiring *wiring, const char *text, const Op *op);

/* wiring-search.c. Members of @wiring with no sources yet take them from the inputs of @op, from @first_input
 * on. Adds the text of each possible wiring to @found.
 * Returns: (nullable): the rule, if that leaves exactly one */
const char *wiring_search(Op *op, const Wiring *wiring, guint first_input, GPtrArray *found);

/* fix-pipe.c. Appends the members that the post-processing stage of the last one stands for, whose nine
 * inputs start at @first_input; the @later ones will follow. @early decides where the order is in doubt.
 * Returns: NULL, or why this is only a guess */
const char *wiring_add_fix_pipe(Op *op, Wiring *wiring, guint first_input, const Wiring *later,
                                gboolean early);
