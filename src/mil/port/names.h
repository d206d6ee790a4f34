/* names.h: names for the values that rewrites add. */
#pragma once

#include "ir/ir.h"

/* Gives each value whose id is `first_new` or more a name that no other has, unless it has been named already. */
an_code an_port_name_new_values(an_func *func, size_t first_new, an_error *error);

/* Gives every value that is no input or output a plain name of its own, and spells no constant inline: passes may have
 * left names that clash, and one compiler is reported to refuse keywords and inline flags. */
an_code an_mil_rename_values(an_func *func, an_error *error);
