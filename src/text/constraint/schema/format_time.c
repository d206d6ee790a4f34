#include "text/constraint/schema/format_time.h"

#include "text/constraint/automaton/explorer.h"

enum { MINUTES = 24 * 60, ANY = MINUTES };

/* What comes next. Each is followed by a number, which is what must be remembered. */
typedef enum {
    BEFORE,       /* the state of the other automaton */
    CLOCK,        /* its place in "HH:MM:", and the minutes so far */
    SECOND_TENS,  /* the minute of the day */
    SECOND_UNITS, /* from here to ZONE: the same in a leap second, and otherwise ANY */
    POINT,
    FRACTION,
    ZONE,
    ANY_OFFSET, /* its place in "HH:MM", and whether the hour began with 2 */
    OFFSET,     /* its place in "HH:MM", and the digits that must still come, as a decimal number */
    END,
} phase;

static uint64_t name_of(phase what, unsigned place, uint32_t number) {
    return (uint64_t)what << 40 | (uint64_t)place << 32 | number;
}

static void add(an_explorer *e, uint32_t first, uint32_t last, uint64_t to) {
    an_explorer_add(e, (an_regex_range){first, last}, to);
}

static uint64_t state_before(const an_automaton *before, uint32_t state) {
    return before->distance[state] ? name_of(BEFORE, 0, state) : name_of(CLOCK, 0, 0);
}

static void describe_clock(an_explorer *e, unsigned place, uint32_t minutes) {
    static const uint32_t worth[] = {600, 60, 0, 10, 1};
    if (place == 2 || place == 5) {
        add(e, ':', ':', place == 2 ? name_of(CLOCK, 3, minutes) : name_of(SECOND_TENS, 0, minutes));
        return;
    }
    for (uint32_t digit = 0; digit <= (place == 3 ? 5 : 9) && minutes + digit * worth[place] < MINUTES; digit++)
        add(e, '0' + digit, '0' + digit, name_of(CLOCK, place + 1, minutes + digit * worth[place]));
}

static uint64_t offset_of(uint32_t minutes) { return name_of(OFFSET, 0, minutes / 60 * 100 + minutes % 60); }

/* After the whole seconds, or after a digit of their fraction. */
static void describe_zone(an_explorer *e, phase what, uint32_t leap) {
    add(e, '+', '+', leap == ANY ? name_of(ANY_OFFSET, 0, 0) : offset_of((leap + 1) % MINUTES));
    add(e, '-', '-', leap == ANY ? name_of(ANY_OFFSET, 0, 0) : offset_of(MINUTES - 1 - leap));
    if (what == POINT) add(e, '.', '.', name_of(FRACTION, 0, leap));
    if (what == ZONE) add(e, '0', '9', name_of(ZONE, 0, leap));
    if (leap != ANY && leap != MINUTES - 1) return;
    add(e, 'Z', 'Z', name_of(END, 0, 0));
    add(e, 'z', 'z', name_of(END, 0, 0));
}

static void describe_any_offset(an_explorer *e, unsigned place, bool twenties) {
    uint64_t next = place == 4 ? name_of(END, 0, 0) : name_of(ANY_OFFSET, place + 1, 0);
    add(e, (uint32_t) "00:00"[place], twenties ? '3' : (uint32_t) "19:59"[place], next);
    if (place == 0) add(e, '2', '2', name_of(ANY_OFFSET, 1, true));
}

static void describe_offset(an_explorer *e, unsigned place, uint32_t digits) {
    static const uint32_t worth[] = {1000, 100, 100, 10, 1};
    uint32_t point = place == 2 ? ':' : '0' + digits / worth[place];
    add(e, point, point, place == 4 ? name_of(END, 0, 0) : name_of(OFFSET, place + 1, digits % worth[place]));
}

static bool describe(an_explorer *e, uint64_t name, const void *user) {
    const an_automaton *before = user;
    phase what = (phase)(name >> 40);
    unsigned place = name >> 32 & 0xFF;
    uint32_t number = (uint32_t)name;
    switch (what) {
    case BEFORE:
        for (uint32_t i = before->first_edge[number]; i < before->first_edge[number + 1]; i++)
            an_explorer_add(e, before->edges[i].on, state_before(before, before->edges[i].to));
        break;
    case CLOCK: describe_clock(e, place, number); break;
    case SECOND_TENS:
        add(e, '0', '5', name_of(SECOND_UNITS, 0, ANY));
        add(e, '6', '6', name_of(SECOND_UNITS, 0, number));
        break;
    case SECOND_UNITS: add(e, '0', number == ANY ? '9' : '0', name_of(POINT, 0, number)); break;
    case FRACTION: add(e, '0', '9', name_of(ZONE, 0, number)); break;
    case POINT:
    case ZONE: describe_zone(e, what, number); break;
    case ANY_OFFSET: describe_any_offset(e, place, number); break;
    case OFFSET: describe_offset(e, place, number); break;
    case END: break;
    }
    return what == END;
}

an_code an_automaton_then_time(an_arena *arena, const an_automaton *before, int64_t *budget, const an_automaton **out,
                               an_error *error) {
    return an_automaton_explore(arena, describe, before, state_before(before, 0), budget, out, error);
}
