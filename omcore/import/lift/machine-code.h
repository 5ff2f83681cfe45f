/* What an AI Core program gives away about the operator that it computes. The instruction set is not
 * documented: this is read off real kernels, and docs/compiled-models.md says how far it was checked. */
#pragma once

#include "import/lift/lifter.h"

/* A kernel that is missing, damaged or absurdly large gives code about which nothing is known. */
MachineCode *om_machine_code_new(const guint8 *elf, size_t size, const char *soc);
void om_machine_code_free(MachineCode *code);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(MachineCode, om_machine_code_free)

/* The bytes that were read, to which the time of each search is in proportion. */
size_t om_machine_code_get_size(const MachineCode *code);
/* Pairs are height, then width. FALSE unless exactly one setting goes with a filter of @size. */
gboolean om_machine_code_find_steps(const MachineCode *code, const int64_t size[2], int64_t strides[2],
                                    int64_t dilations[2]);
/* The padding of the tiles that a picture of @size is loaded in: the left one, if all agree on it, and the
 * largest at the top. Left and right together must be from @least to @most. */
gboolean om_machine_code_find_padding(const MachineCode *code, const int64_t size[2], int64_t least,
                                      int64_t most, int64_t *top, int64_t *left);
/* Whether @value is among the constants, as float16 or float32. */
gboolean om_machine_code_has_float(const MachineCode *code, float value);
/* Whether the left (0) or right (1) @operand of a product, stored as FRACTAL_NZ, is its matrix transposed. */
gboolean om_machine_code_find_transpose(const MachineCode *code, int operand, gboolean *transposed);
/* Whether it is certain that the vector unit neither multiplies nor compares two tensors. */
gboolean om_machine_code_only_adds(const MachineCode *code);
