#include "backend/cpu/step/slots.h"

#include <stdlib.h>

enum { MOST_TOUCHED = 6 + 1 + AN_MAX_PRODUCTS };

an_slot *an_slot_new(an_plan *plan, bool wanted, size_t width) {
    an_slot *slot = an_arena_alloc(&plan->arena, sizeof *slot);
    if (!slot) return NULL;
    /* Whole panels may be written. One more cache line keeps the rows of a column out of each other's cache sets. */
    *slot = (an_slot){.wanted = wanted, .width = width, .stride = an_round_up(width, AN_PANEL) + 16};
    return slot;
}

static size_t list_slots(const an_instruction *in, an_slot *slots[MOST_TOUCHED]) {
    an_slot *all[MOST_TOUCHED] = {in->x.slot, in->x.turns, in->y.slot, in->y.turns, in->z.slot, in->z.turns, in->out};
    for (size_t i = 0; i < in->product_count; i++) all[MOST_TOUCHED - 1 - i] = in->products[i].out;
    size_t count = 0;
    for (size_t i = 0; i < MOST_TOUCHED; i++)
        if (all[i]) slots[count++] = all[i];
    return count;
}

typedef struct {
    size_t offset, size, busy_until;
} region;

typedef struct {
    region *items;
    size_t count, capacity;
} region_list;

/* Layers repeat, so reusing a free region of the same size keeps the total near one layer's. */
static bool place(an_plan *plan, region_list *regions, an_slot *slot, size_t rows, size_t now) {
    size_t size = rows * slot->stride, i = 0;
    while (i < regions->count && (regions->items[i].size != size || regions->items[i].busy_until >= now)) i++;
    if (i == regions->count) {
        if (!an_reserve(&regions->items, &regions->capacity, i + 1, sizeof(region))) return false;
        regions->items[regions->count++] = (region){.offset = plan->slot_floats, .size = size};
        plan->slot_floats += size;
    }
    regions->items[i].busy_until = slot->last_use;
    slot->offset = regions->items[i].offset;
    slot->placed = true;
    return true;
}

an_code an_slots_place(an_plan *plan, const an_compile_options *options, an_error *error) {
    an_slot *slots[MOST_TOUCHED];
    for (size_t now = 0; now < plan->count; now++)
        for (size_t i = list_slots(&plan->instructions[now], slots); i-- > 0;) slots[i]->last_use = now;
    region_list regions = {0};
    bool ok = true;
    for (size_t now = 0; now < plan->count; now++)
        for (size_t i = list_slots(&plan->instructions[now], slots); ok && i-- > 0;) {
            size_t rows = (size_t)(slots[i]->wanted ? options->max_rows : options->max_tokens);
            if (!slots[i]->placed) ok = place(plan, &regions, slots[i], rows, now);
        }
    free(regions.items);
    return ok ? ANNEAL_OK : an_no_memory(error);
}
