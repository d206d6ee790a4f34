/* view.h: tensors that lie wherever their strides say.
 *
 * Every element has 32 bits: a float for any float type, and an int32_t for bool and any integer type. */
#pragma once

#include "ir/type.h"

enum { AN_VIEW_RANK = AN_MAX_RANK + 1 }; /* an axis may be split in two */

typedef struct {
    float *at;
    int rank;
    int64_t dims[AN_VIEW_RANK], strides[AN_VIEW_RANK];
} an_view;

/* Row-major, with no memory yet. */
an_view an_view_of(const an_type *type);
/* One element, as often as `like` has elements. */
an_view an_view_repeated(const void *element, const an_view *like);

size_t an_view_count(const an_view *view);
/* Makes it dense, with the axes in this order from the outermost; NULL means row-major. */
void an_view_lay_out(an_view *view, const int *order);
bool an_view_is_laid_out(const an_view *view, const int *order);
/* The axes, from the longest stride to the shortest. */
void an_view_order(const an_view *view, int order[AN_VIEW_RANK]);
/* The positions from `start` on one axis. */
an_view an_view_part(an_view view, int axis, int64_t start, int64_t count);
/* An axis becomes `outer` runs of its elements. */
an_view an_view_split(an_view view, int axis, int64_t outer);
/* With the sizes of `like`, and strides of 0 where it has to be repeated. */
an_view an_view_broadcast(const an_view *view, const an_view *like);
