/* device.h: a model compiled for the first backend in the caller's list that takes it. */
#pragma once

#include "backend/choices.h"
#include "model/folder.h"

typedef struct {
    an_choices choices;
    const an_backend *backend;
    an_exec *exec;
    an_compile_options options;
    an_exec_info info;
} an_device;

/* Reads a list such as "ane,cpu" into a zeroed device. Fails if a name is unknown or none can run here. */
an_code an_device_choose(an_device *device, const char *list, an_error *error);
/* Tries each backend in turn. If none works, the error gives every reason. */
an_code an_device_open(an_device *device, const an_folder *folder, const an_compile_options *options, an_error *error);
/* Frees the compiled model. The rest can still be read. */
void an_device_close(an_device *device);
