#include "backend/cpu/ops/core/view.h"

#include <stdlib.h>

#include "base/assert.h"

an_view an_view_of(const an_type *type) {
    an_view view = {.rank = type->rank};
    memcpy(view.dims, type->dims, (size_t)type->rank * sizeof *view.dims);
    an_view_lay_out(&view, NULL);
    return view;
}

an_view an_view_repeated(const void *element, const an_view *like) {
    return an_view_broadcast(&(an_view){.at = (float *)element}, like);
}

size_t an_view_count(const an_view *view) {
    size_t count = 1;
    for (int i = 0; i < view->rank; i++) count *= (size_t)view->dims[i];
    return count;
}

void an_view_lay_out(an_view *view, const int *order) {
    int64_t stride = 1;
    for (int i = view->rank; i-- > 0;) {
        int axis = order ? order[i] : i;
        view->strides[axis] = stride;
        stride *= view->dims[axis];
    }
}

bool an_view_is_laid_out(const an_view *view, const int *order) {
    int64_t stride = 1;
    for (int i = view->rank; i-- > 0;) {
        int axis = order ? order[i] : i;
        if (view->dims[axis] != 1 && view->strides[axis] != stride) return false;
        stride *= view->dims[axis];
    }
    return true;
}

void an_view_order(const an_view *view, int order[AN_VIEW_RANK]) {
    for (int i = 0; i < view->rank; i++) {
        int at = i;
        for (; at && llabs(view->strides[order[at - 1]]) < llabs(view->strides[i]); at--) order[at] = order[at - 1];
        order[at] = i;
    }
}

an_view an_view_part(an_view view, int axis, int64_t start, int64_t count) {
    view.dims[axis] = count;
    if (an_view_count(&view)) view.at += start * view.strides[axis];
    return view;
}

an_view an_view_split(an_view view, int axis, int64_t outer) {
    AN_ASSERT(view.rank < AN_VIEW_RANK);
    for (int i = view.rank; i > axis; i--) {
        view.dims[i] = view.dims[i - 1];
        view.strides[i] = view.strides[i - 1];
    }
    view.rank++;
    view.dims[axis] = outer;
    view.dims[axis + 1] /= outer;
    view.strides[axis] *= view.dims[axis + 1];
    return view;
}

an_view an_view_broadcast(const an_view *view, const an_view *like) {
    an_view wide = *like;
    wide.at = view->at;
    for (int i = 0; i < like->rank; i++) {
        int own = i + view->rank - like->rank;
        wide.strides[i] = own >= 0 && view->dims[own] != 1 ? view->strides[own] : 0;
    }
    return wide;
}
