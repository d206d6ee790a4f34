/* outliers.h: the activations that the integer kernels must not see.
 *
 * Those kernels hold a group of activations in steps of 2^-14 of its largest. One huge element would leave nothing of
 * the others, and an infinity would turn every sum into NaN. So such elements are taken out of the row, and multiplied
 * in fp32. Afterwards, most of a group's elements that are not zero are at least 1/64 of its largest. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Copies a row to `rest` with zeros for its outliers, lists their columns, and gives their number. */
size_t an_outliers_remove(const float *x, size_t count, size_t group, float *rest, uint32_t *columns);
