#include "engine/budget.h"

#include "base/memory.h"

an_budget an_budget_of(uint64_t limit) {
    return (an_budget){.limit = limit, .pressing = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void an_budget_free(an_budget *budget) {
    pthread_mutex_destroy(&budget->pressing);
    pthread_mutex_destroy(&budget->lock);
}

/* ---- With the lock held ---- */

static uint64_t left_of(uint64_t whole, uint64_t part) { return whole - an_min(whole, part); }

static uint64_t fixed_bytes(const an_budget *budget) {
    uint64_t total = 0;
    for (const an_budget_tenant *t = budget->tenants; t; t = t->next) total += t->text_bytes + t->model_bytes;
    return total;
}

static uint64_t state_room(const an_budget *budget) { return left_of(budget->limit, fixed_bytes(budget)); }

/* Of one tenant, or with NULL of all. */
static uint64_t largest_claim(const an_budget *budget, const an_budget_tenant *tenant) {
    uint64_t largest = 0;
    for (const an_memory_claim *claim = budget->claims; claim; claim = claim->next)
        if (!tenant || claim->tenant == tenant) largest = an_max(largest, claim->bytes);
    return largest;
}

/* Sets what every tenant is granted. It sets only the asker's verdicts, because each tenant reads its own with no lock.
 *
 * A claim that is larger than all the room must wait until another tenant is unloaded. It does not hold up younger
 * claims, since that tenant could then never finish its work. */
static void judge(an_budget *budget, const an_budget_tenant *asker, uint64_t room) {
    for (an_budget_tenant *t = budget->tenants; t; t = t->next) t->granted = 0;
    const an_budget_tenant *first_crowded = NULL;
    uint64_t total = 0;
    for (an_memory_claim *claim = budget->claims; claim; claim = claim->next) {
        an_claim_verdict verdict;
        if (claim->bytes > room) {
            if (!first_crowded) first_crowded = claim->tenant;
            verdict = claim->tenant == first_crowded ? AN_CLAIM_WAITS : AN_CLAIM_REFUSED;
        } else {
            total += claim->bytes;
            verdict = total <= room ? AN_CLAIM_GRANTED : AN_CLAIM_WAITS;
        }
        if (verdict == AN_CLAIM_GRANTED) claim->tenant->granted += claim->bytes;
        if (claim->tenant == asker) claim->verdict = verdict;
    }
}

/* ---- Tenants ---- */

void an_budget_join(an_budget *budget, an_budget_tenant *tenant) {
    pthread_mutex_lock(&budget->pressing);
    pthread_mutex_lock(&budget->lock);
    *tenant = (an_budget_tenant){.budget = budget, .next = budget->tenants};
    budget->tenants = tenant;
    pthread_mutex_unlock(&budget->lock);
    pthread_mutex_unlock(&budget->pressing);
}

void an_budget_leave(an_budget_tenant *tenant) {
    an_budget *budget = tenant->budget;
    pthread_mutex_lock(&budget->pressing);
    pthread_mutex_lock(&budget->lock);
    an_budget_tenant **link = &budget->tenants;
    while (*link != tenant) link = &(*link)->next;
    *link = tenant->next;
    pthread_mutex_unlock(&budget->lock);
    pthread_mutex_unlock(&budget->pressing);
}

bool an_budget_reserve(an_budget_tenant *tenant, uint64_t text_bytes, uint64_t model_bytes, uint64_t spare) {
    an_budget *budget = tenant->budget;
    pthread_mutex_lock(&budget->lock);
    uint64_t others = fixed_bytes(budget) - tenant->text_bytes - tenant->model_bytes;
    bool fits = others + text_bytes + model_bytes + an_max(spare, largest_claim(budget, NULL)) <= budget->limit;
    if (fits) {
        tenant->text_bytes = text_bytes;
        tenant->model_bytes = model_bytes;
    }
    pthread_mutex_unlock(&budget->lock);
    return fits;
}

void an_budget_vacate(an_budget_tenant *tenant) {
    pthread_mutex_lock(&tenant->budget->lock);
    tenant->text_bytes = 0;
    tenant->model_bytes = 0;
    tenant->state_bytes = 0;
    pthread_mutex_unlock(&tenant->budget->lock);
}

bool an_budget_has_room(an_budget *budget, uint64_t bytes) {
    pthread_mutex_lock(&budget->lock);
    bool fits = fixed_bytes(budget) + bytes <= budget->limit;
    pthread_mutex_unlock(&budget->lock);
    return fits;
}

bool an_budget_is_crowded(an_budget_tenant *tenant) {
    pthread_mutex_lock(&tenant->budget->lock);
    bool crowded = largest_claim(tenant->budget, tenant) > state_room(tenant->budget);
    pthread_mutex_unlock(&tenant->budget->lock);
    return crowded;
}

bool an_budget_press(an_budget *budget) {
    pthread_mutex_lock(&budget->pressing);
    for (const an_budget_tenant *t = budget->tenants; t; t = t->next)
        if (t->give_way) t->give_way(t->user);
    pthread_mutex_unlock(&budget->pressing);
    pthread_mutex_lock(&budget->lock);
    uint64_t held = 0;
    for (const an_budget_tenant *t = budget->tenants; t; t = t->next) held += t->state_bytes;
    bool fits = held <= state_room(budget);
    pthread_mutex_unlock(&budget->lock);
    return fits;
}

/* ---- Their engines ---- */

void an_budget_listen(an_budget_tenant *tenant, void (*give_way)(void *user), void *user) {
    pthread_mutex_lock(&tenant->budget->pressing);
    tenant->give_way = give_way;
    tenant->user = user;
    pthread_mutex_unlock(&tenant->budget->pressing);
}

void an_budget_claim(an_budget_tenant *tenant, an_memory_claim *claim, uint64_t bytes) {
    if (bytes == claim->bytes) return;
    pthread_mutex_lock(&tenant->budget->lock);
    an_memory_claim **link = &tenant->budget->claims;
    while (*link && *link != claim) link = &(*link)->next;
    if (bytes) {
        *link = claim;
        claim->tenant = tenant;
        claim->bytes = bytes;
    } else {
        *link = claim->next;
        *claim = (an_memory_claim){0};
    }
    pthread_mutex_unlock(&tenant->budget->lock);
}

uint64_t an_budget_share(an_budget_tenant *tenant, uint64_t headroom) {
    an_budget *budget = tenant->budget;
    pthread_mutex_lock(&budget->lock);
    uint64_t room = state_room(budget);
    judge(budget, tenant, room);
    for (const an_budget_tenant *t = budget->tenants; t; t = t->next)
        if (t != tenant) room = left_of(room, an_max(t->state_bytes, t->granted));
    /* It keeps what it has of its grant, and one step adds no more than that grant and the headroom. */
    uint64_t kept = an_min(tenant->state_bytes, tenant->granted);
    uint64_t share = an_max(kept, an_min(room, tenant->state_bytes + tenant->granted + headroom));
    tenant->state_bytes = an_max(tenant->state_bytes, share);
    pthread_mutex_unlock(&budget->lock);
    return share;
}

void an_budget_report(an_budget_tenant *tenant, uint64_t model_bytes, uint64_t state_bytes) {
    pthread_mutex_lock(&tenant->budget->lock);
    tenant->model_bytes = model_bytes;
    tenant->state_bytes = state_bytes;
    pthread_mutex_unlock(&tenant->budget->lock);
}
