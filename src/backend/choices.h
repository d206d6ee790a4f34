/* choices.h: a caller's list of backends, in order of preference, and why each was passed over. */
#pragma once

#include "backend/backend.h"

enum { AN_MAX_BACKENDS = 8 };

typedef struct {
    char name[128];
    const an_backend *backend; /* NULL if it cannot run here */
    an_error failure;
    an_exec_info info; /* of a language model, once it has been loaded there */
} an_choice;

typedef struct {
    an_choice items[AN_MAX_BACKENDS];
    size_t count;
    size_t chosen; /* those before it were passed over */
} an_choices;

/* Every backend of this machine, and what "auto" means, as they were found at one time. */
typedef struct {
    an_choices known;
    char automatic[128];
    const char *remotes[2]; /* lists, or NULL. A remote backend is known only if its worker is in one of them. */
} an_registry;

an_code an_registry_build(an_registry *registry, an_error *error);

/* Reads a list such as "ane,cpu" into zeroed choices; NULL means "auto". Fails if a name is unknown. Without a registry
 * the backends are looked for now. */
an_code an_choices_read(an_choices *choices, const char *list, const an_registry *registry, an_error *error);
/* Fails with every reason, under the code of the last backend that could be tried. */
an_code an_choices_fail(const an_choices *choices, an_error *error);
/* The same, unless one of them is on this machine. */
an_code an_choices_check(const an_choices *choices, an_error *error);
