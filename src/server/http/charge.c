#include "server/http/charge.h"

#include <inttypes.h>
#include <stddef.h>

#include "base/assert.h"
#include "server/http/server_internal.h"

/* The limit on connections bounds what requests this small can hold, so large ones never crowd them out. */
enum { ALWAYS_FITS = 256 << 10 };

static size_t counted(size_t bytes) { return bytes > ALWAYS_FITS ? bytes : 0; }

/* A request that is alone may pass the limit, since trying again could never help it. A charge that is refused is never
 * counted, or two that came together could refuse each other. */
static an_code add_to_total(an_exchange *x, size_t own, size_t more) {
    uint64_t limit = x->server->settings.body_memory;
    size_t total = atomic_load(&x->server->body_bytes);
    do {
        if (total > own && total + more > limit)
            return an_refuse(&x->call, AN_BUSY,
                             "requests and replies in flight take up the server's %" PRIu64 " bytes for them", limit);
    } while (!atomic_compare_exchange_weak(&x->server->body_bytes, &total, total + more));
    return ANNEAL_OK;
}

an_code an_http_charge(an_exchange *x, size_t bytes) {
    size_t before = counted(x->charged), after = counted(x->charged + bytes);
    if (after != before) AN_TRY(add_to_total(x, before, after - before));
    x->charged += bytes;
    return ANNEAL_OK;
}

void an_http_settle_charge(an_exchange *x, size_t bytes) {
    size_t before = counted(x->charged), after = counted(bytes);
    if (after > before) atomic_fetch_add(&x->server->body_bytes, after - before);
    if (after < before) atomic_fetch_sub(&x->server->body_bytes, before - after);
    x->charged = bytes;
}

an_code an_http_charge_reserved(an_call *call, int64_t bytes) {
    _Static_assert(offsetof(an_exchange, call) == 0, "an exchange is found by its call");
    an_exchange *x = (an_exchange *)call;
    if (bytes > 0) {
        AN_TRY(an_http_charge(x, (size_t)bytes));
        x->reserved += (size_t)bytes;
    } else {
        size_t returned = (size_t)-bytes;
        AN_ASSERT(returned <= x->reserved);
        an_http_settle_charge(x, x->charged - returned);
        x->reserved -= returned;
    }
    return ANNEAL_OK;
}

/* The longest values for their size are "false," and fp16's "-6.1035e-05,". */
double an_http_reply_weight(an_http_format format) {
    static const double weights[] = {
        [AN_HTTP_AS_DATA] = 4.0 / 3, [AN_HTTP_AS_VALUES] = 6, [AN_HTTP_AS_REF] = 0, [AN_HTTP_AS_RAW] = 1};
    return weights[format];
}

an_code an_http_charge_reply(an_exchange *x, uint64_t bytes) {
    return an_http_charge(x, (size_t)((double)bytes * an_http_reply_weight(x->format)));
}
