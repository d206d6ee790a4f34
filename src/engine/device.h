/* device.h: a model compiled for the first backend in the caller's list that takes it. */
#pragma once

#include <stdatomic.h>

#include "backend/choices.h"
#include "model/folder.h"

/* The most sequences in a step, and the most tokens in it that get logits. */
enum { AN_MAX_ROWS = 64 };

/* The thread that drives the engine owns it. Others use only an_device_now, and the choices up to the one that it
 * names. */
typedef struct {
    an_choices choices;
    const an_folder *folder;
    const an_backend *backend;
    an_exec *exec; /* NULL once every backend has failed */
    an_compile_options options;
    an_exec_info info;
    atomic_size_t current; /* the choice that was last loaded */
} an_device;

/* Reads a list such as "ane,cpu" into a zeroed device. Fails if a name is unknown or none can run here. */
an_code an_device_choose(an_device *device, const char *list, an_error *error);
/* Describes, without compiling, the backend in the list that would hold the most within the memory limit; or, if none
 * stays within it, the one that would hold the least. If none takes the model, the error gives every reason. */
an_code an_device_measure(an_device *device, const an_folder *folder, const an_compile_options *options,
                          an_exec_info *out, an_error *error);
/* Tries each backend in turn. If none works, the error gives every reason. The folder must outlive the device. */
an_code an_device_open(an_device *device, const an_folder *folder, const an_compile_options *options, an_error *error);
static inline const an_choice *an_device_now(const an_device *device) {
    return &device->choices.items[atomic_load(&device->current)];
}

/* Whether a later backend in the list could take over, which needs the folder's weights to stay open. */
bool an_device_has_fallback(const an_device *device);
/* Keeps the reason, unloads the backend, whose state must be gone, and only then loads the next that works. */
an_code an_device_fall_back(an_device *device, const an_error *reason, anneal_progress_fn progress, void *user,
                            an_error *error);
/* Frees the compiled model. The rest can still be read. */
void an_device_close(an_device *device);
