/* budget.h: one memory limit, shared by any number of models.
 *
 * Each model is a tenant. It holds a fixed part, and its sequences' state. A running sequence claims the bytes that it
 * will need, and claims are granted oldest first, whichever model they are for. State that no claim covers is a prefix
 * cache, which gives way. Any thread may call these. */
#pragma once

#include <pthread.h>

#include "base/error.h"

typedef struct an_budget_tenant an_budget_tenant;

typedef enum {
    AN_CLAIM_WAITS,
    AN_CLAIM_GRANTED,
    AN_CLAIM_REFUSED, /* it needs another model gone, whose own older claim needs this one gone */
} an_claim_verdict;

/* Start from {0}. */
typedef struct an_memory_claim {
    struct an_memory_claim *next;
    an_budget_tenant *tenant;
    uint64_t bytes;
    an_claim_verdict verdict; /* as of its tenant's last an_budget_share */
} an_memory_claim;

typedef struct {
    uint64_t limit;
    pthread_mutex_t pressing; /* over `give_way` and its calls; taken before any engine's lock, and before `lock` */
    pthread_mutex_t lock;
    an_budget_tenant *tenants; /* changed only with both held */
    an_memory_claim *claims;   /* oldest first */
} an_budget;

struct an_budget_tenant {
    an_budget *budget;
    an_budget_tenant *next;
    uint64_t text_bytes, model_bytes; /* the fixed part: its tokenizer, and what its backend holds */
    uint64_t state_bytes;             /* what it holds, or may come to hold in the step under way */
    uint64_t granted;                 /* the sum of its granted claims */
    void (*give_way)(void *user);     /* asks its engine to shrink to its share */
    void *user;
};

an_budget an_budget_of(uint64_t limit);
/* Its tenants must have left. */
void an_budget_free(an_budget *budget);

/* Adds a tenant that holds nothing yet. */
void an_budget_join(an_budget *budget, an_budget_tenant *tenant);
void an_budget_leave(an_budget_tenant *tenant);
/* Sets the tenant's fixed part, if that leaves `spare` bytes for state, and room for the largest claim. Prefix caches
 * may stand in its way until an_budget_press has worked. */
bool an_budget_reserve(an_budget_tenant *tenant, uint64_t text_bytes, uint64_t model_bytes, uint64_t spare);
/* For a tenant whose model has been freed. */
void an_budget_vacate(an_budget_tenant *tenant);
/* Whether the fixed parts leave so many bytes for state. */
bool an_budget_has_room(an_budget *budget, uint64_t bytes);
/* Whether the tenant has a claim that cannot be granted until another tenant has gone. */
bool an_budget_is_crowded(an_budget_tenant *tenant);
/* Has every tenant that is not in a step give up the state past its share, and says whether all now fits the limit. The
 * caller holds no engine's lock. */
bool an_budget_press(an_budget *budget);

/* ---- For a tenant's engine ---- */

/* `give_way` may be NULL, and then no call of the earlier one is under way. */
void an_budget_listen(an_budget_tenant *tenant, void (*give_way)(void *user), void *user);
/* A new claim is the youngest, and a changed one keeps its place. 0 withdraws it. */
void an_budget_claim(an_budget_tenant *tenant, an_memory_claim *claim, uint64_t bytes);
/* Judges the tenant's claims, and gives the bytes of state that it may hold until its next an_budget_report. They are
 * fewer than was granted while others have yet to give way. `headroom` is what its next step may add to its prefix
 * cache, if there is room. */
uint64_t an_budget_share(an_budget_tenant *tenant, uint64_t headroom);
/* What it really holds. */
void an_budget_report(an_budget_tenant *tenant, uint64_t model_bytes, uint64_t state_bytes);
