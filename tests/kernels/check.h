/* check.h: what the kernel tests share. They use no framework, so that they cross-compile with libm alone. */
#pragma once

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/kernels.h"

/* Counts one check, and prints the message if it failed. */
void check(bool holds, const char *format, ...) __attribute__((format(printf, 2, 3)));

uint32_t random_bits(void);
/* Bell-shaped, with a deviation near 1. */
float random_float(void);
/* Exactly this many bytes, so that ASan sees any overrun. */
void *allocate(size_t size);

/* The number formats by their definitions, sharing nothing with the product. */
double decode(an_encoding type, uint32_t bits);
uint16_t nearest_bf16(float number);

/* rows x k activations times one panel, as [row][32]: in tiles of `height` rows, from packed or unpacked weights. */
void multiply(const an_kernels *set, const an_weight_format *format, const uint8_t *panel, const an_patch *patches,
              const float *x, size_t rows, size_t k, size_t height, bool unpack, float *out);
/* Checks that every tile height, packed and unpacked, gives these very bits. */
void check_every_tile(const an_kernels *set, const an_weight_format *format, const uint8_t *panel,
                      const an_patch *patches, const float *x, size_t rows, size_t k, const float *expected);

void test_dense(const an_kernels *set);
void test_integer(const an_kernels *set);
void test_rows(const an_kernels *set);
void test_tensor(const an_kernels *set);
