#include "backend/cpu/ops/linear/outliers.h"

#include "base/assert.h"
#include "base/memory.h"
#include "kernels/layout.h"

/* Magnitudes are compared by their bits, as integers. That orders them as floats, with NaN above infinity. */
enum {
    BINADE = 1 << 23,
    ONE = 127 * BINADE,
    SPAN = 6 * BINADE, /* a factor of 64 */
    /* Outside these, which only bf16 can pass, a product of two scales could vanish or overflow. */
    LEAST = ONE - 60 * BINADE,
    MOST = ONE + 60 * BINADE,
};

/* The largest of the magnitudes that are at most `ceiling`. */
static int32_t largest_within(const int32_t *sizes, size_t count, int32_t ceiling) {
    int32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t size = sizes[i] <= ceiling ? sizes[i] : 0;
        largest = size > largest ? size : largest;
    }
    return largest;
}

static bool suits_most(const int32_t *sizes, size_t count, int32_t largest) {
    int32_t near = 0;
    int32_t far = 0;
    for (size_t i = 0; i < count; i++) {
        near += (sizes[i] >= largest - SPAN) & (sizes[i] <= largest);
        far += (sizes[i] < largest - SPAN) & (sizes[i] > 0);
    }
    return near > far;
}

/* The largest magnitude that may stay in the group. */
static int32_t find_ceiling(const int32_t *sizes, size_t count) {
    int32_t largest = largest_within(sizes, count, MOST);
    while (largest >= LEAST && !suits_most(sizes, count, largest)) largest = largest_within(sizes, count, largest - 1);
    return largest >= LEAST ? largest : 0;
}

size_t an_outliers_remove(const float *x, size_t count, size_t group, float *rest, uint32_t *columns) {
    AN_ASSERT(group <= AN_ROTATED);
    memcpy(rest, x, count * sizeof *x);
    size_t found = 0;
    for (size_t start = 0; start < count; start += group) {
        size_t length = an_min(group, count - start);
        int32_t sizes[AN_ROTATED];
        for (size_t i = 0; i < length; i++) {
            memcpy(sizes + i, x + start + i, sizeof *sizes);
            sizes[i] &= INT32_MAX;
        }
        int32_t ceiling = find_ceiling(sizes, length);
        int32_t above = 0;
        for (size_t i = 0; i < length; i++) above += sizes[i] > ceiling;
        if (!above) continue;
        for (size_t i = 0; i < length; i++) {
            if (sizes[i] <= ceiling) continue;
            rest[start + i] = 0;
            columns[found++] = (uint32_t)(start + i);
        }
    }
    return found;
}
