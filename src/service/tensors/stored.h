/* stored.h: a tensor in either tier of the store. */
#pragma once

#include "service/core/call.h"
#include "service/tensors/tensors.h"

enum { AN_MOST_STORED = 65536 };

typedef struct {
    char id[296];
    an_item item;
    double expires; /* on an_now's clock */
} an_stored_tensor;

/* The item may have no bytes. It must not call the service. */
typedef void an_stored_visit_fn(const an_stored_tensor *stored, void *user);

static inline an_code an_stored_unknown(an_call *call, const char *id) {
    return an_refuse(call, AN_UNKNOWN_NAME, "there is no tensor \"%.300s\"; it may have expired", id);
}
