/* families.h: the table of architectures. */
#pragma once

#include "model/config.h"

/* The family with this model_type, and that one of its names. NULL if there is none. */
const an_family *an_families_find(const char *model_type, const an_family_name **name);

/* Every model_type, as a message lists them. */
typedef struct {
    char text[360];
} an_family_list;
an_family_list an_families_list(void);
