#include "backend/ane/probe.h"

#include "backend/ane/program.h"
#include "backend/ane/projections.h"

enum { SIDE = 64 };

static an_code try_form(const an_ane_route *route, bool old_dialect, size_t functions, an_error *error) {
    an_projection projections[2] = {0};
    an_code code = ANNEAL_OK;
    for (size_t i = 0; code == ANNEAL_OK && i < functions; i++) {
        float weights[SIDE * SIDE];
        for (size_t j = 0; j < AN_COUNT(weights); j++) weights[j] = (float)((j * (i + 3) + j / 67) % 17) - 8;
        projections[i] = (an_projection){.inputs = SIDE, .outputs = SIDE};
        code = an_projection_set(&projections[i], weights, error);
    }
    if (code == ANNEAL_OK) code = an_projections_load(route, old_dialect, projections, functions, error);
    an_ane_unload(projections->program);
    for (size_t i = 0; i < functions; i++) an_projection_forget(&projections[i]);
    return code;
}

static void note(an_buffer *notes, const an_ane_route *route, const char *what, an_code code, const an_error *failure) {
    if (!notes) return;
    an_buffer_printf(notes, "route %c, %s: %s\n", route->letter, what, code == ANNEAL_OK ? "works" : failure->message);
}

static an_code try_route(const an_ane_route *route, an_machine_record *found, an_buffer *notes, an_error *error) {
    an_code code = route->check(notes, error);
    note(notes, route, "classes and functions", code, error);
    if (code != ANNEAL_OK) return code;
    *found = (an_machine_record){.ane_route = route->letter};

    code = try_form(route, false, 1, error);
    note(notes, route, "program(1.3)", code, error);
    if (code == ANNEAL_UNSUPPORTED) {
        found->old_dialect = true;
        code = try_form(route, true, 1, error);
        note(notes, route, "program(1.0)", code, error);
        return code;
    }
    /* Only the Objective-C routes can have several functions in a program. */
    if (code != ANNEAL_OK || !route->uses_objc) return code;

    code = an_objc_check(&an_apple, AN_PROCEDURES, notes, error);
    if (code == ANNEAL_OK) code = try_form(route, false, 2, error);
    note(notes, route, "several functions", code, error);
    found->several_functions = code == ANNEAL_OK;
    return an_ane_thread_check(error);
}

static void describe_device(an_buffer *notes) {
    const an_objc *o = &an_apple;
    if (an_objc_open(&an_apple, NULL) != ANNEAL_OK ||
        an_objc_check(&an_apple, AN_DEVICE_INFO, notes, NULL) != ANNEAL_OK)
        return;
    void *pool = o->push_pool();
    const char *architecture = an_objc_text(o, AN_SEND(o, NULL, ARCHITECTURE));
    an_buffer_printf(notes, "the system reports %s, %u cores, architecture %s%s\n",
                     AN_ASK(o, NULL, HAS_ANE) ? "a Neural Engine" : "no Neural Engine",
                     (unsigned)AN_SEND_WORD(o, NULL, CORES), architecture ? architecture : "unknown",
                     AN_ASK(o, NULL, IS_VIRTUAL) ? ", in a virtual machine" : "");
    o->pop_pool(pool);
}

an_code an_ane_probe(an_machine_record *found, an_buffer *notes, an_error *error) {
    if (notes) describe_device(notes);
    an_error reasons = {0};
    for (const char *letter = "ABC"; *letter; letter++) {
        an_error failure;
        an_code code = try_route(an_ane_route_find(*letter), found, notes, &failure);
        if (code == ANNEAL_OK) return code;
        if (code == ANNEAL_NO_MEMORY || an_ane_thread_check(NULL) != ANNEAL_OK)
            return an_fail(error, code, "%s", failure.message);
        an_error_set(&reasons, code, "%s%sroute %c: %.280s", reasons.message, *letter > 'A' ? "; " : "", *letter,
                     failure.message);
    }
    return an_fail(error, ANNEAL_UNAVAILABLE, "no route to the Neural Engine works: %s", reasons.message);
}
