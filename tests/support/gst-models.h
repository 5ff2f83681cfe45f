/* Small models for tests of elements. Each is written to the scratch folder of gst-pipeline.h as @name, and
 * its path is returned (transfer full). The input is "image", by default float32 NCHW. */
#pragma once

#include <om/graph.h>

/* What ominfer needs in order to feed these models the pixels as they are. */
#define TEST_RAW "family=raw channel-order=rgb mean=0 std=1 fit=stretch"

char *test_model_write(const char *name, OmGraph *graph);

/* "output" is the input, as float32. */
char *test_model_identity(const char *name, OmType type, const OmShape *shape);
/* "output" [1,3,1,1] is the mean of each channel. */
char *test_model_mean(const char *name, int width, int height);
/* The same, after @layers convolutions that change nothing and take about 0.15 GFLOP each. */
char *test_model_slow_mean(const char *name, guint layers);
/* "output" is @output, which is float32, whatever the picture. */
char *test_model_constant(const char *name, int width, int height, OmTensor *output);
/* Of dynamic size, but it runs only on squares, which shows when it is planned for a frame. */
char *test_model_for_squares(const char *name);
