/* pages.h: the backend table's calls for pages. The CPU's steps keep only paged state, laid out as attention.h says. */
#pragma once

#include "backend/backend.h"

an_code an_cpu_page_new(an_exec *exec, an_state_kind kind, an_page **out, an_error *error);
void an_cpu_page_copy(an_exec *exec, an_state_kind kind, an_page *to, const an_page *from, int32_t count);
void an_cpu_page_free(an_exec *exec, an_state_kind kind, an_page *page);
