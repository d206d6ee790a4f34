/* catalog.h: the catalogs in Redis, where every front finds them. These are entries of ops.h. */
#pragma once

#include "service/programs/program_types.h"

an_code an_front_catalog_enter(an_call *call, an_lease *lease, bool *replaced);
an_code an_front_catalog_find(an_call *call, an_catalog catalog, const char *name, an_lease **out);
an_code an_front_catalog_remove(an_call *call, an_catalog catalog, const char *name, bool *found);
an_code an_front_catalog_each(an_call *call, an_catalog catalog, an_lease_visit_fn *visit, void *user);
