#include "backend/cpu/step/pages.h"

#include "backend/cpu/step/attention.h"
#include "base/assert.h"

an_code an_cpu_page_new(an_exec *exec, an_state_kind kind, an_page **out, an_error *error) {
    AN_ASSERT(exec->info.state.page_bytes[kind] > 0);
    *out = an_pages_alloc(exec->info.state.page_bytes[kind], true);
    return *out ? ANNEAL_OK : an_no_memory(error);
}

void an_cpu_page_copy(an_exec *exec, an_state_kind kind, an_page *to, const an_page *from, int32_t count) {
    AN_ASSERT(kind == AN_STATE_PAGED);
    for (const an_instruction *in = exec->plan.instructions; in < exec->plan.instructions + exec->plan.count; in++)
        if (in->action == AN_DO_ATTENTION)
            an_attention_copy_page(in, (uint8_t *)to, (const uint8_t *)from, (size_t)count);
}

void an_cpu_page_free(an_exec *exec, an_state_kind kind, an_page *page) {
    an_pages_free(page, exec->info.state.page_bytes[kind]);
}
