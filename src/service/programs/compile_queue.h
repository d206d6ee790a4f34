/* compile_queue.h: admission for the work on a program's text: parsing, linting, porting and compiling it. */
#pragma once

#include "backend/backend.h"
#include "service/programs/program_types.h"

/* It must keep within the bounds. If their watch stops it, it may be called again, so it must then leave nothing
 * behind. The watch lasts only for the call. */
typedef an_code an_compile_fn(an_call *call, an_bounds bounds, void *context);

/* Takes a slot, waits for a turn among the compiles for that backend, and does the work. */
an_code an_compile_queue_run(an_call *call, const an_backend *backend, const an_program_source *source,
                             an_compile_fn *work, void *context);
