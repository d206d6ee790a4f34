#include "backend/target.h"

#include <stdlib.h>

#include "backend/record.h"

/* A chip that is not an M counts as any, which gives it the M1's limits. */
an_lint_target an_target_here(void) {
    an_machine_identity id = an_machine_identify();
    long chip = strncmp(id.processor, "Apple M", 7) == 0 ? strtol(id.processor + 7, NULL, 10) : 0;
    return (an_lint_target){.chip = (int)chip, .macos = (int)strtol(id.system, NULL, 10), .managed = true};
}
