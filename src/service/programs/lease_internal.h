/* lease_internal.h: the fields of a lease. */
#pragma once

#include "api/program.h"
#include "hub/digest.h"
#include "service/core/random_name.h"
#include "service/programs/program_types.h"

/* One compile, which all the leases of an equal program share. On a front it has ports, and no backend. */
typedef struct {
    anneal_program *program;
    an_sha256 key;          /* "" once no further lease may share it */
    size_t users;           /* leases */
    uint64_t bytes;         /* counted against the limit */
    uint64_t at_rest;       /* the bytes that the backend held after compiling */
    uint64_t working_bytes; /* those that it holds beyond that */
    struct an_ticket *lane; /* a remote program has its own, since it takes none of this machine's cores */
} an_shared_program;

struct an_lease {
    an_service *service;
    size_t holders; /* under the service's lock, as `stats` is */
    an_shared_program *compiled;
    an_state *state;
    uint64_t state_bytes;
    an_items outputs; /* what the caller is told, with no bytes */
    bool described;   /* the caller sent output descriptors */
    an_lease_stats stats;
    char name[AN_LONGEST_NAME + 1]; /* "" unless it is in a catalog */
    an_catalog catalog;

    /* In a fleet */
    an_random_name source; /* the name of its program in Redis */
    bool owns_source;      /* freeing the lease deletes that program */
};

static inline const anneal_program_info *an_lease_info(const an_lease *lease) {
    return &lease->compiled->program->info;
}
