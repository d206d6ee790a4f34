#include "service/programs/local_lease.h"

#include <stdlib.h>

#include "service/programs/compile_queue.h"
#include "service/programs/descriptors.h"
#include "service/programs/lease_limits.h"
#include "service/programs/program_cache.h"

/* A lease that is being made. */
typedef struct {
    an_parsed_source *parsed;
    const an_sha256 *key;
    const an_lease *replaced;
    an_lease *lease;
    bool is_counted; /* against the limit on leases */
} new_lease;

/* A lease is counted only once its turn has come, so that those still waiting keep out no other. */
static an_code count_once(an_call *call, new_lease *n) {
    if (!n->is_counted) AN_TRY(an_lease_limits_count(call, n->replaced != NULL));
    n->is_counted = true;
    return ANNEAL_OK;
}

static an_code compile_in_turn(an_call *call, an_bounds bounds, void *context) {
    new_lease *n = context;
    AN_TRY(count_once(call, n));
    /* An equal program may have been compiled while this one waited. */
    if (!n->lease->compiled) n->lease->compiled = an_program_cache_take(call->service, n->key);
    if (n->lease->compiled) return ANNEAL_OK;
    bool was_parsed = n->parsed->compilation.source != NULL;
    an_code code = an_program_cache_compile(call, n->parsed, bounds, n->key, &n->lease->compiled);
    if (!was_parsed) an_compile_free(n->parsed);
    return code;
}

/* A program that is compiled already needs neither a slot nor a turn. */
static an_code obtain_program(an_call *call, new_lease *n) {
    n->lease->compiled = an_program_cache_take(call->service, n->key);
    if (n->lease->compiled) return count_once(call, n);
    const an_backend *first = n->parsed->compilation.choices.items[0].backend;
    return an_compile_queue_run(call, first, n->parsed->source, compile_in_turn, n);
}

static an_code fill_in(an_call *call, new_lease *n) {
    AN_TRY(obtain_program(call, n));
    AN_TRY(an_lease_limits_count_state(call, n->lease, n->replaced));
    AN_TRY(an_descriptors_apply(call, n->parsed->source, n->lease));
    call->next_look = 0; /* look at the client now, since one that has left could never free the lease */
    return an_call_check(call);
}

static void destroy(an_lease *lease, bool is_counted) {
    if (lease->state) an_program_reset_state(lease->compiled->program, &lease->state);
    an_program_cache_release(lease->service, lease->compiled);
    if (is_counted) an_lease_limits_uncount(lease);
    an_items_free(&lease->outputs);
    free(lease);
}

static an_code create(an_call *call, new_lease n, an_lease **out) {
    n.lease = malloc(sizeof *n.lease);
    if (!n.lease) return an_no_memory(AN_ERROR(call));
    *n.lease = (an_lease){.service = call->service, .holders = 1};
    an_code code = fill_in(call, &n);
    if (code == ANNEAL_OK)
        *out = n.lease;
    else
        destroy(n.lease, n.is_counted);
    return code;
}

an_code an_local_lease_new(an_call *call, an_parsed_source *parsed, const an_lease *replaced, an_lease **out) {
    an_sha256 key;
    AN_TRY(an_program_cache_key(parsed, &key, AN_ERROR(call)));
    return create(call, (new_lease){.parsed = parsed, .key = &key, .replaced = replaced}, out);
}

an_code an_local_lease_new_unshared(an_call *call, an_parsed_source *parsed, const char *backend, an_lease **out) {
    (void)backend; /* `parsed` has it among its choices */
    return create(call, (new_lease){.parsed = parsed, .key = &(an_sha256){""}}, out);
}

void an_local_lease_free(an_lease *lease) { destroy(lease, true); }
