/* model_cache.h: the language models that are in memory, under one limit.
 *
 * A model is loaded by the first request that needs it, on that request's thread, while any others wait. It stays until
 * it has been idle for its time, or until its room is needed. */
#pragma once

#include "service/models/model_location.h"

typedef struct an_cached_model an_cached_model;

an_code an_model_cache_open(an_service *service, an_error *error);
/* No model may be in use. It may be called without an open. */
void an_model_cache_close(an_service *service);

/* Waits for the model, loading it and making room for it if need be. */
an_code an_model_cache_acquire(an_call *call, const an_model_location *location, an_cached_model **out);
/* Gives the model if it is in memory, and otherwise its tokenizer and template alone, which all who need them meanwhile
 * share. */
an_code an_model_cache_acquire_text(an_call *call, const an_model_location *location, an_cached_model **out);
/* It lasts until the release. */
anneal_model *an_model_cache_handle(const an_cached_model *cached);
/* Waits until the models in memory leave so many bytes for pages, unloading others if need be. `*displaced` says that
 * this one is being unloaded instead: release it, and acquire it again. */
an_code an_model_cache_await_pages(an_call *call, an_cached_model *cached, uint64_t bytes, bool *displaced);
/* `keep_s` is how long it stays once idle, or NAN to leave that as it is. Accepts NULL. */
void an_model_cache_release(an_service *service, an_cached_model *cached, double keep_s);

/* Unloads the model in this folder, or with NULL every one, as soon as its requests have ended. */
void an_model_cache_retire(an_service *service, const char *folder);
/* Unloads the idle models that have expired, and any that stand in the way of a reply. */
void an_model_cache_prune(an_service *service);

/* Fills in what the view says about memory, and for a loaded model all the rest. */
void an_model_cache_look_up(an_service *service, an_model_location *location);
/* `visit` runs with the service's lock held. */
void an_model_cache_each(an_service *service, an_model_visit_fn *visit, void *user);
