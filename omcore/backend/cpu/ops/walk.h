/* The one loop nest under broadcasting, reduction and strided copying. */
#pragma once

#include "backend/cpu/ops/context.h"
#include "backend/cpu/ops/rows.h"

enum { OM_WALK_OPERANDS = 4, OM_WALK_RANK = 2 * OM_MAX_RANK };

/* Operand 0 is written. A stride of 0 repeats an operand that is read, and accumulates into operand 0. */
typedef struct {
  int rank;
  char *at[OM_WALK_OPERANDS];
  struct OmWalkAxis {
    int64_t length;
    int64_t strides[OM_WALK_OPERANDS]; /* bytes */
  } axes[OM_WALK_RANK];
  int64_t weight; /* if an element is much work: how many plain ones it is worth */
} OmWalk;

/* Handles @count elements of each operand, @steps bytes apart. */
typedef void (*OmWalkFunc)(char *const *at, const int64_t *steps, int64_t count, gconstpointer data);

/* A walk over @shape, with the tensors (NULL-terminated, the written one first) broadcast to it. */
OmWalk om_walk_new(const OmShape *shape, const OmTensor *const *tensors);
#define OM_WALK(shape, ...) om_walk_new(shape, (const OmTensor *const[]){__VA_ARGS__, NULL})

/* Later operands move down. */
void om_walk_drop_operand(OmWalk *walk, int operand);

/* Covers the walk in rows, in any order and on several threads, but each element of operand 0 on one. */
void om_walk_run(OmWalk *walk, OmWalkFunc func, gconstpointer data);
/* Copies operand 1 to operand 0. */
void om_walk_copy(OmWalk *walk, size_t element_size);
/* Sets @count elements to the one at @value. */
void om_fill(void *to, int64_t count, const void *value, size_t element_size);
/* Copies one row. */
void om_copy_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count, size_t size);

/* Operand 0 = operand 1 @op operand 2, with the three @types. */
void om_walk_binary(OmWalk *walk, OmBinaryOp op, const OmType *types);
/* @y = @a @op @b with broadcasting; @y may be one of the two. */
void om_tensor_binary(OmBinaryOp op, const OmTensor *y, const OmTensor *a, const OmTensor *b);
/* @y = @op of @x, for the operators Abs, Exp, Log, Sqrt and others that have no parameters. @y may be @x. */
void om_tensor_unary(const char *op, const OmTensor *y, const OmTensor *x);
/* Axis i of the result is axis @order[i] of @x. */
void om_tensor_transpose(void *to, const OmTensor *x, const int64_t *order);
/* Takes @count slices of @x along @axis, at @indices that are known to be within it. */
void om_tensor_gather(void *to, const OmTensor *x, int axis, const int64_t *indices, int64_t count);
