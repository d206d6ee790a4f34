/* program_cache.h: equal programs share one compile, which lasts as long as any lease of it. */
#pragma once

#include "service/programs/compile.h"
#include "service/programs/lease_internal.h"

/* A hash of all that decides what a compile gives: the text, the weights, the options and the chosen backends. */
an_code an_program_cache_key(const an_parsed_source *parsed, an_sha256 *out, an_error *error);
/* The compile with this key, for one more user; or NULL. */
an_shared_program *an_program_cache_take(an_service *service, const an_sha256 *key);
/* Compiles the source, and gives the result for one user. With the key "", nothing else will share it. */
an_code an_program_cache_compile(an_call *call, an_parsed_source *parsed, an_bounds bounds, const an_sha256 *key,
                                 an_shared_program **out);
/* Its present users keep it, but an equal program will be compiled anew. */
void an_program_cache_evict(an_service *service, an_shared_program *compiled);
/* The last user frees it. Accepts NULL. */
void an_program_cache_release(an_service *service, an_shared_program *compiled);
