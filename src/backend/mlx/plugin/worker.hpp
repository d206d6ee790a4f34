/* worker.hpp: the one thread that calls MLX, and the way from C++ exceptions back to C's errors. */
#pragma once

#include <functional>
#include <string>

extern "C" {
#include "base/error.h"
}

/* These throw an error, which guarded() gives back to C. */
[[noreturn]] void fail(an_code code, const std::string &message);
inline void must(an_code code, const an_error &error) {
    if (code != ANNEAL_OK) throw error;
}

/* Runs the work on MLX's one thread, since a stream belongs to the thread that made it. Nothing is thrown past it. */
an_code guarded(an_error *error, const std::function<void()> &work);
