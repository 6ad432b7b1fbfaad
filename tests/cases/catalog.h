/* catalog.h: the layer cases, by number. */
#ifndef TESTS_CATALOG_H
#define TESTS_CATALOG_H

#include "problem.h"

/* Each option of a layer, and some together, at tiny sizes with lengths, masks and resets. */
size_t catalog_variant_count(void);
layer_case catalog_variant(size_t index, anyrnn_type type);

/* A random combination of options, features and sizes. */
layer_case catalog_random(uint64_t seed);

/* All cases: the variants in every type, ways to call, edge sizes, large sizes, random ones. */
size_t catalog_count(void);
layer_case catalog_case(size_t index);

/* Says what sets the case apart, as far as `size` bytes go. */
void catalog_describe(const layer_case *spec, char *text, size_t size);

#endif
