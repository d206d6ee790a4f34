/* lint_target.h: the Neural Engines that a program is judged for. */
#pragma once

#include <stdbool.h>

typedef struct {
    int chip;  /* 1 to 5 for M1 to M5; 0 means any of them */
    int macos; /* the major version; 0 means any */
    /* anneal itself makes the calls: it lays out surfaces, merges weights and retries, so rules about those do not
     * apply. */
    bool managed;
} an_lint_target;

/* Whether a rule for the chips up to this one, or for this macOS and later, concerns the target. */
static inline bool an_lint_chip_up_to(an_lint_target target, int chip) { return target.chip <= chip; }
static inline bool an_lint_macos_from(an_lint_target target, int version) {
    return !target.macos || target.macos >= version;
}
