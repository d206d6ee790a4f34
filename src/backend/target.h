/* target.h: this machine, as the Neural Engine's lint rules ask about it. */
#pragma once

#include "mil/lint.h"

an_lint_target an_target_here(void);
