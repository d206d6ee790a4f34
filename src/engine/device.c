#include "engine/device.h"

#include "backend/gate.h"

an_code an_device_choose(an_device *device, const char *list, an_error *error) {
    AN_TRY(an_choices_read(&device->choices, list, NULL, error));
    return an_choices_check(&device->choices, error);
}

/* The gate rewrites a program for one backend, so each backend gets a new one. */
static an_code compile(const an_folder *folder, const an_backend *backend, const an_compile_options *options,
                       an_exec **out, an_error *error) {
    an_program *program = NULL;
    AN_TRY(an_folder_build(folder, &program, error));
    an_code code = an_gate_compile(program->funcs, backend, options, out, error);
    an_program_free(program);
    return code;
}

static an_code measure(const an_folder *folder, an_choice *choice, const an_compile_options *options) {
    an_program *program = NULL;
    AN_TRY(an_folder_build(folder, &program, &choice->failure));
    an_code code = an_gate_measure(program->funcs, choice->backend, options, &choice->info, &choice->failure);
    an_program_free(program);
    return code;
}

an_code an_device_measure(an_device *device, const an_folder *folder, const an_compile_options *options,
                          an_exec_info *out, an_error *error) {
    const an_exec_info *most = NULL, *least = NULL;
    for (size_t i = 0; i < device->choices.count; i++) {
        an_choice *choice = &device->choices.items[i];
        if (!choice->backend) continue;
        an_code code = measure(folder, choice, options);
        if (code == ANNEAL_NO_MEMORY) return an_no_memory(error);
        if (code != ANNEAL_OK) continue;
        const an_exec_info *info = &choice->info;
        if (info->bytes <= options->memory_limit && (!most || info->bytes > most->bytes)) most = info;
        if (!least || info->bytes < least->bytes) least = info;
    }
    if (!least) return an_choices_fail(&device->choices, error);
    *out = most ? *most : *least;
    return ANNEAL_OK;
}

static an_code open_from(an_device *device, size_t first, const an_compile_options *options, an_error *error) {
    for (size_t i = first; i < device->choices.count; i++) {
        an_choice *choice = &device->choices.items[i];
        if (!choice->backend) continue;
        an_code code = compile(device->folder, choice->backend, options, &device->exec, &choice->failure);
        if (code == ANNEAL_CANCELLED) return an_fail(error, code, "the load was cancelled");
        if (code != ANNEAL_OK) continue;
        device->choices.chosen = i;
        device->backend = choice->backend;
        choice->info = choice->backend->describe(device->exec);
        device->info = choice->info;
        atomic_store(&device->current, i);
        return ANNEAL_OK;
    }
    return an_choices_fail(&device->choices, error);
}

an_code an_device_open(an_device *device, const an_folder *folder, const an_compile_options *options, an_error *error) {
    device->folder = folder;
    device->options = *options;
    return open_from(device, 0, options, error);
}

bool an_device_has_fallback(const an_device *device) {
    for (size_t i = device->choices.chosen + 1; i < device->choices.count; i++)
        if (device->choices.items[i].backend) return true;
    return false;
}

an_code an_device_fall_back(an_device *device, const an_error *reason, anneal_progress_fn progress, void *user,
                            an_error *error) {
    device->choices.items[device->choices.chosen].failure = *reason;
    an_device_close(device);
    an_compile_options options = device->options;
    options.progress = progress;
    options.progress_user = user;
    return open_from(device, device->choices.chosen + 1, &options, error);
}

void an_device_close(an_device *device) {
    if (device->exec) device->backend->destroy(device->exec);
    device->exec = NULL;
}
