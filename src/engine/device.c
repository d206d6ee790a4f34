#include "engine/device.h"

#include <string.h>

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

static an_code add_choice(an_device *device, an_choice *choice, an_error *error) {
    for (size_t i = 0; i < device->choice_count; i++)
        if (strcmp(device->choices[i].name, choice->name) == 0) return ANNEAL_OK;
    if (device->choice_count == AN_MAX_BACKENDS)
        return an_fail(error, ANNEAL_LIMIT, "the backend list has more than %d names", AN_MAX_BACKENDS);
    an_code code = an_backend_find(choice->name, &choice->backend, &choice->failure);
    if (code != ANNEAL_OK && code != ANNEAL_UNAVAILABLE) return an_fail(error, code, "%s", choice->failure.message);
    if (code != ANNEAL_OK) choice->backend = NULL;
    device->choices[device->choice_count++] = *choice;
    return ANNEAL_OK;
}

/* Every reason, under the code of the last backend that was tried. */
static an_code fail_with_reasons(const an_device *device, an_error *error) {
    an_error all = {.code = ANNEAL_UNAVAILABLE};
    for (size_t i = 0; i < device->choice_count; i++) {
        const an_choice *choice = &device->choices[i];
        an_error_set(&all, choice->backend ? choice->failure.code : all.code, "%s%sbackend %s: %s", all.message,
                     i ? "; " : "", choice->name, choice->failure.message);
    }
    return an_fail(error, all.code, "%s", all.message);
}

an_code an_device_choose(an_device *device, const char *list, an_error *error) {
    for (list = list ? list : "auto"; list;) {
        an_choice choice;
        AN_TRY(next_name(&list, &choice, error));
        const char *automatic = strcmp(choice.name, "auto") == 0 ? an_backend_auto() : NULL;
        if (!automatic) AN_TRY(add_choice(device, &choice, error));
        while (automatic) {
            AN_TRY(next_name(&automatic, &choice, error));
            AN_TRY(add_choice(device, &choice, error));
        }
    }
    for (size_t i = 0; i < device->choice_count; i++)
        if (device->choices[i].backend) return ANNEAL_OK;
    return fail_with_reasons(device, error);
}

/* The gate rewrites a program for one backend, so each gets its own. */
static an_code compile(const an_folder *folder, const an_backend *backend, const an_compile_options *options,
                       an_exec **out, an_error *error) {
    an_program *program = NULL;
    AN_TRY(an_folder_build(folder, &program, error));
    an_code code = an_gate_compile(program->funcs, backend, options, out, error);
    an_program_free(program);
    return code;
}

an_code an_device_open(an_device *device, const an_folder *folder, const an_compile_options *options, an_error *error) {
    for (size_t i = 0; i < device->choice_count; i++) {
        an_choice *choice = &device->choices[i];
        if (!choice->backend) continue;
        an_code code = compile(folder, choice->backend, options, &device->exec, &choice->failure);
        if (code == ANNEAL_CANCELLED) return an_fail(error, code, "the load was cancelled");
        if (code != ANNEAL_OK) continue;
        device->chosen = i;
        device->backend = choice->backend;
        device->options = *options;
        device->info = choice->backend->describe(device->exec);
        return ANNEAL_OK;
    }
    return fail_with_reasons(device, error);
}

void an_device_close(an_device *device) {
    if (device->exec) device->backend->destroy(device->exec);
    device->exec = NULL;
}
