#include "model/arch/families.h"

#include <stdio.h>

#include "base/assert.h"

/* ROW(NAME) stands for an_arch_NAME, which arch/NAME.c defines. */
// clang-format off
#define EACH_FAMILY(ROW) \
    ROW(granite) \
    ROW(llama) \
    ROW(qwen2) \
    ROW(qwen3) \
    ROW(smollm3) \
    /* the end */
// clang-format on

#define DECLARE(name) extern const an_family an_arch_##name;
#define ADDRESS(name) &an_arch_##name,
EACH_FAMILY(DECLARE)
static const an_family *const FAMILIES[] = {EACH_FAMILY(ADDRESS)};

static size_t name_count(const an_family *family) {
    size_t count = 0;
    while (count < AN_COUNT(family->names) && family->names[count].model_type) count++;
    return count;
}

const an_family *an_families_find(const char *model_type, const an_family_name **name) {
    for (size_t i = 0; i < AN_COUNT(FAMILIES); i++) {
        for (size_t j = 0; j < name_count(FAMILIES[i]); j++) {
            if (strcmp(FAMILIES[i]->names[j].model_type, model_type) != 0) continue;
            *name = &FAMILIES[i]->names[j];
            return FAMILIES[i];
        }
    }
    return NULL;
}

an_family_list an_families_list(void) {
    an_family_list out = {""};
    for (size_t i = 0; i < AN_COUNT(FAMILIES); i++) {
        size_t count = name_count(FAMILIES[i]);
        for (size_t j = 0; j < count; j++) {
            size_t at = strlen(out.text);
            bool last = i + 1 == AN_COUNT(FAMILIES) && j + 1 == count;
            const char *separator = last ? " or " : ", ";
            (void)snprintf(out.text + at, sizeof out.text - at, "%s\"%s\"", at ? separator : "",
                           FAMILIES[i]->names[j].model_type);
        }
    }
    AN_ASSERT(strlen(out.text) + 1 < sizeof out.text);
    return out;
}
