/* ane.h: the Apple Neural Engine. docs/neural-engine.md says how it is used; none of it has run on a real one. */
#pragma once

#include "backend/backend.h"

/* "ane" runs every projection on the device. "ane-prefill" leaves short steps, such as decoding, to the CPU. */
an_code an_ane_find(const char *name, const an_backend **out, an_error *error);
