/* bits.h: a set of ids, with a bit for each, 32 to a word. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline void an_bitset_add(uint32_t *set, int32_t id) { set[id / 32] |= 1U << id % 32; }
static inline bool an_bitset_has(const uint32_t *set, int32_t id) { return set[id / 32] >> id % 32 & 1; }
