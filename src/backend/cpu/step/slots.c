#include "backend/cpu/step/slots.h"

#include <stdlib.h>

an_slot *an_slot_new(an_plan *plan, bool output_rows, size_t width) {
    an_slot *slot = an_arena_alloc(&plan->arena, sizeof *slot);
    if (!slot) return NULL;
    /* Whole panels may be written. One more cache line keeps the rows of a column out of each other's cache sets. */
    size_t stride = an_round_up(width, AN_PANEL) + 16;
    *slot = (an_slot){.number = plan->slot_count++, .output_rows = output_rows, .width = width, .stride = stride};
    return slot;
}

typedef struct {
    size_t offset, size, busy_until;
} region;

typedef struct {
    an_plan *plan;
    const an_compile_options *options;
    size_t now; /* an instruction's number */
    region *regions;
    size_t region_count, capacity;
    bool out_of_memory;
} placer;

static void visit_slots(placer *p, void (*visit)(placer *p, an_slot *slot)) {
    for (p->now = 0; p->now < p->plan->count; p->now++) {
        const an_instruction *in = &p->plan->instructions[p->now];
        an_slot *fixed[] = {in->out, in->z.slot, in->y.slot, in->y.rope_table, in->x.slot, in->x.rope_table};
        for (size_t i = 0; i < in->product_count; i++)
            if (in->products[i].out) visit(p, in->products[i].out);
        for (size_t i = 0; i < AN_COUNT(fixed); i++)
            if (fixed[i]) visit(p, fixed[i]);
        for (size_t i = 0; i < in->general.input_count; i++) visit(p, in->general.inputs[i]);
        for (size_t i = 0; i < in->general.output_count; i++) visit(p, in->general.outputs[i]);
    }
}

static void note_use(placer *p, an_slot *slot) { slot->last_use = p->now; }

/* Layers repeat, so reusing a free region of the same size keeps the total near one layer's. NULL if memory ran out. */
static region *free_region(placer *p, size_t size) {
    for (size_t i = 0; i < p->region_count; i++)
        if (p->regions[i].size == size && p->regions[i].busy_until < p->now) return &p->regions[i];
    if (!an_reserve(&p->regions, &p->capacity, p->region_count + 1, sizeof(region))) return NULL;
    region *added = &p->regions[p->region_count++];
    *added = (region){.offset = p->plan->slot_floats, .size = size};
    p->plan->slot_floats += size;
    return added;
}

static void place(placer *p, an_slot *slot) {
    if (slot->placed || p->out_of_memory) return;
    size_t rows = (size_t)(slot->output_rows ? p->options->max_rows : p->options->max_tokens);
    region *taken = free_region(p, rows * slot->stride);
    p->out_of_memory = !taken;
    if (!taken) return;
    taken->busy_until = slot->last_use;
    slot->offset = taken->offset;
    slot->placed = true;
}

an_code an_slots_place(an_plan *plan, const an_compile_options *options, an_error *error) {
    placer p = {.plan = plan, .options = options};
    visit_slots(&p, note_use);
    /* The caller reads the outputs after the last instruction. */
    for (size_t i = 0; i < plan->output_count; i++) note_use(&p, plan->outputs[i].slot);
    if (plan->logits) note_use(&p, plan->logits);
    visit_slots(&p, place);
    free(p.regions);
    return p.out_of_memory ? an_no_memory(error) : ANNEAL_OK;
}
