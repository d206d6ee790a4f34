#include "backend/choices.h"

#include "backend/record.h"
#include "backend/registry.h"
#include "backend/remote/remote.h"

/* Takes the next name from a list, without the spaces around it. `*list` becomes NULL after the last. */
static an_code next_name(const char **list, an_choice *choice, an_error *error) {
    const char *name = *list + strspn(*list, " ");
    size_t length = strcspn(name, ",");
    *list = name[length] ? name + length + 1 : NULL;
    while (length && name[length - 1] == ' ') length--;
    if (!length) return an_fail(error, ANNEAL_INVALID, "the backend list has an empty name");
    if (length >= sizeof choice->name)
        return an_fail(error, ANNEAL_LIMIT, "a backend's name has %zu bytes, and the most is %zu", length,
                       sizeof choice->name - 1);
    *choice = (an_choice){0};
    memcpy(choice->name, name, length);
    return ANNEAL_OK;
}

static an_code find(an_choice *choice, const an_registry *registry) {
    if (!registry) return an_backend_find(choice->name, &choice->backend, &choice->failure);
    for (size_t i = 0; i < registry->known.count; i++) {
        if (strcmp(registry->known.items[i].name, choice->name) != 0) continue;
        *choice = registry->known.items[i];
        return choice->backend ? ANNEAL_OK : ANNEAL_UNAVAILABLE;
    }
    if (an_is_remote(choice->name) && !an_is_worker_among(choice->name, registry->remotes[0]) &&
        !an_is_worker_among(choice->name, registry->remotes[1]))
        return an_fail(&choice->failure, ANNEAL_INVALID,
                       "this server was not started with %s in --backend or --remotes", choice->name);
    return an_backend_find(choice->name, &choice->backend, &choice->failure);
}

static an_code add_choice(an_choices *choices, an_choice *choice, const an_registry *registry, an_error *error) {
    for (size_t i = 0; i < choices->count; i++)
        if (strcmp(choices->items[i].name, choice->name) == 0) return ANNEAL_OK;
    if (choices->count == AN_MAX_BACKENDS)
        return an_fail(error, ANNEAL_LIMIT, "the backend list has more than %d names", AN_MAX_BACKENDS);
    an_code code = find(choice, registry);
    if (code != ANNEAL_OK && code != ANNEAL_UNAVAILABLE) return an_fail(error, code, "%s", choice->failure.message);
    if (code != ANNEAL_OK) choice->backend = NULL;
    choices->items[choices->count++] = *choice;
    return ANNEAL_OK;
}

an_code an_choices_fail(const an_choices *choices, an_error *error) {
    an_error all = {.code = ANNEAL_UNAVAILABLE};
    for (size_t i = 0; i < choices->count; i++) {
        const an_choice *choice = &choices->items[i];
        an_code code = choice->backend || choices->count == 1 ? choice->failure.code : all.code;
        an_error_set(&all, code, "%s%sbackend %s: %s", all.message, i ? "; " : "", choice->name,
                     choice->failure.message);
    }
    return an_fail(error, all.code, "%s", all.message);
}

an_code an_choices_check(const an_choices *choices, an_error *error) {
    for (size_t i = 0; i < choices->count; i++)
        if (choices->items[i].backend) return ANNEAL_OK;
    return an_choices_fail(choices, error);
}

static an_machine_record read_record(void) {
    an_machine_record record = an_machine_record_read();
    if (!record.automatic[0]) strcpy(record.automatic, "cpu");
    return record;
}

an_code an_registry_build(an_registry *registry, an_error *error) {
    an_machine_record record = read_record();
    *registry = (an_registry){0};
    if (record.out_of_memory) return an_no_memory(error);
    _Static_assert(sizeof registry->automatic == sizeof record.automatic, "one is a copy of the other");
    memcpy(registry->automatic, record.automatic, sizeof record.automatic);
    return an_choices_read(&registry->known, AN_MODEL_BACKENDS, NULL, error);
}

static an_code add_automatic(an_choices *choices, const an_registry *registry, an_error *error) {
    an_machine_record record = registry ? (an_machine_record){0} : read_record();
    if (record.out_of_memory) return an_no_memory(error);
    const char *list = registry ? registry->automatic : record.automatic;
    while (list) {
        an_choice choice;
        AN_TRY(next_name(&list, &choice, error));
        AN_TRY(add_choice(choices, &choice, registry, error));
    }
    return ANNEAL_OK;
}

an_code an_choices_read(an_choices *choices, const char *list, const an_registry *registry, an_error *error) {
    if (!list) list = "auto";
    while (list) {
        an_choice choice;
        AN_TRY(next_name(&list, &choice, error));
        if (strcmp(choice.name, "auto") == 0)
            AN_TRY(add_automatic(choices, registry, error));
        else
            AN_TRY(add_choice(choices, &choice, registry, error));
    }
    return ANNEAL_OK;
}
