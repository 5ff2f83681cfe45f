/* Matrix products and convolutions on float32, or exactly on int32, for the operators built on them. */
#pragma once

#include "backend/cpu/ops/window.h"

/* On all idle cores. Parallel loops may call it. */
void om_product_run(OmKernelContext *k, const OmProduct *p);

/* The shape of MatMul's result. */
OmShape om_matmul_shape(OmKernelContext *k, const OmShape *a, const OmShape *b);
void om_matmul_run(OmKernelContext *k, const OmTensor *y, const OmTensor *a, const OmTensor *b);

/* Checks a convolution, and gives the shape of its result. @bias (nullable) */
gboolean om_conv_read(OmKernelContext *k, OmWindowGrid *window, OmShape *shape, const OmTensor *x,
                      const OmTensor *filters, const OmTensor *bias);
void om_conv_run(OmKernelContext *k, const OmWindowGrid *window, const OmTensor *y, const OmTensor *x,
                 const OmTensor *filters, const OmTensor *bias);
