/* models.h: the language models that callers may use, and which of them are in memory.
 *
 * A name is one that the operator gave, a folder under the model directory, or a model that is already in the Hugging
 * Face cache. NULL and "default" stand for the default model. No name ever starts a download. */
#pragma once

#include "base/json.h"
#include "service/core/call.h"

enum { AN_LONGEST_MODEL_NAME = 1023 };
typedef enum { AN_NAMED, AN_IN_DIRECTORY, AN_IN_CACHE } an_model_source;

typedef struct {
    char name[AN_LONGEST_MODEL_NAME + 1];
    an_model_source source;
    char architecture[64];
    uint64_t parameters, stored_bytes;
    int64_t modified; /* seconds since 1970 */
    char digest[65];  /* of where it lies and when it changed */
    bool is_default;

    /* If it is loaded, or has been asked about alone */
    int32_t context;
    bool can_think, can_call_tools;

    char state[16];    /* "unloaded", "loading", "loaded" or "unloading" */
    char backend[128]; /* "" unless it is loaded */
    uint64_t held_bytes;
    size_t users;
    double expires_in; /* seconds, or INFINITY */
} an_model_view;

static inline bool an_means_default(const char *name) { return !name || !*name || strcmp(name, "default") == 0; }

typedef void an_model_visit_fn(const an_model_view *model, void *user);

/* Each that passes validation. */
an_code an_each_model(an_call *call, an_model_visit_fn *visit, void *user);
/* Those in memory. It reads no file. `visit` may run with the service's lock held. */
an_code an_each_resident(an_call *call, an_model_visit_fn *visit, void *user);
an_code an_describe_model(an_call *call, const char *name, an_model_view *out);

/* `keep_s` is how long it stays once idle: NAN for the server's setting, INFINITY for ever. */
an_code an_load_model(an_call *call, const char *name, double keep_s, an_model_view *out);
/* Its requests finish first. */
an_code an_unload_model(an_call *call, const char *name, an_model_view *out);
/* Loads it, and only then makes it the default and lets the old default go. */
an_code an_switch_model(an_call *call, const char *name, an_model_view *out);

/* ---- preferences.c: what the console's settings page changes ---- */

typedef struct {
    char model[AN_LONGEST_MODEL_NAME + 1]; /* the default; "" for none */
    char backend[256];
    char fallback[128]; /* "" for none */
} an_preferences;

/* Each that is NULL stays as it is. */
typedef struct {
    const char *model, *backend, *fallback;
} an_preference_change;

an_preferences an_preferences_of(an_service *service);
/* Validates the change, writes it to the settings file, and puts it in force. After a failure nothing has changed. */
an_code an_save_preferences(an_call *call, an_preference_change change);
/* Why a saved setting is not in force, or "". */
const char *an_preferences_note(const an_service *service);
