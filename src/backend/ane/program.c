#include "backend/ane/program.h"

#include <stdlib.h>
#include <time.h>

#include "backend/ane/lock.h"
#include "backend/ane/staging.h"
#include "base/assert.h"
#include "mil/print.h"
#include "mil/write.h"

enum { EVALUATION_SECONDS = 30, LOAD_FACTOR = 20 };

static double deadline(void) {
    const char *chosen = getenv("ANNEAL_ANE_DEADLINE_MS");
    long milliseconds = chosen ? strtol(chosen, NULL, 10) : 0;
    return milliseconds > 0 ? (double)milliseconds / 1000 : EVALUATION_SECONDS;
}

bool an_ane_retry(const an_ane_program *program, bool compiling, int tries) {
    const char *said = program->outcome.message;
    /* The compiler sometimes fails for no reason. Code 54 is a full pool, which a process that has just ended frees
     * within seconds. */
    bool may_pass = compiling ? !strstr(said, "InvalidMILProgram") : strstr(said, "(code 54)") != NULL;
    if (strstr(said, "(transient; retry")) may_pass = true;
    if (!program->patient || !may_pass || tries > (compiling ? 4 : 6)) return false;
    long tenths = 1L << (tries - 1);
    nanosleep(&(struct timespec){tenths / 10, tenths % 10 * 100000000}, NULL);
    return true;
}

/* ---- Ports ---- */

void an_ane_usual_layout(an_ane_port *port, size_t row_alignment) {
    const an_type *type = &port->type;
    size_t width = (size_t)(type->rank ? type->dims[type->rank - 1] : 1), element = an_dtype_bits(type->dtype) / 8;
    size_t rows = (size_t)an_type_elements(type, 0) / width, row = an_round_up(width * element, row_alignment);
    memcpy(port->sizes, (size_t[]){1, rows, 1, 1, width}, sizeof port->sizes);
    memcpy(port->strides, (size_t[]){rows * row, row, row, row, element}, sizeof port->strides);
}

static bool describe_side(an_ane_program *p, an_ane_function *function, int side, an_value *const *values,
                          size_t count) {
    an_ane_port *ports = an_arena_alloc(&p->arena, count * sizeof *ports);
    if (!ports) return false;
    function->ports[side] = ports;
    function->counts[side] = count;
    p->block_counts[side] = an_max(p->block_counts[side], count);
    for (size_t i = 0; i < count; i++) {
        ports[i] = (an_ane_port){.name = an_arena_copy(&p->arena, values[i]->name, strlen(values[i]->name)),
                                 .type = values[i]->type};
        if (!ports[i].name) return false;
        for (size_t j = 0; j < count; j++)
            if (strcmp(values[j]->name, values[i]->name) < 0) ports[i].slot++;
    }
    return true;
}

static bool describe(an_ane_program *p, const an_program *source) {
    for (const an_func *func = source->funcs; func; func = func->next) p->function_count++;
    p->functions = an_arena_alloc(&p->arena, p->function_count * sizeof *p->functions);
    if (!p->functions) return false;
    an_ane_function *function = p->functions;
    for (const an_func *func = source->funcs; func; func = func->next, function++) {
        AN_ASSERT(!func->next || strcmp(func->name, func->next->name) < 0);
        function->name = an_arena_copy(&p->arena, func->name, strlen(func->name));
        if (!function->name || !describe_side(p, function, AN_IN, func->inputs, func->input_count) ||
            !describe_side(p, function, AN_OUT, func->outputs, func->output_count))
            return false;
    }
    for (int side = AN_IN; side <= AN_OUT; side++)
        p->blocks[side] = an_arena_alloc(&p->arena, p->block_counts[side] * sizeof(void *));
    return p->blocks[AN_IN] && p->blocks[AN_OUT];
}

/* ---- On the device's thread ---- */

static void in_pool(an_ane_program *p, an_code (*work)(an_ane_program *)) {
    void *pool = p->route->uses_objc ? an_apple.push_pool() : NULL;
    p->outcome.code = work(p);
    if (pool) an_apple.pop_pool(pool);
}

static void load(void *context) {
    an_ane_program *p = context;
    in_pool(p, p->route->load);
    an_buffer_free(&p->text);
    an_buffer_free(&p->weights);
}

static void evaluate(void *context) {
    an_ane_program *p = context;
    for (int tries = 1;; tries++) {
        in_pool(p, p->route->evaluate);
        if (p->outcome.code == ANNEAL_OK || !an_ane_retry(p, false, tries)) return;
    }
}

static an_code unload_from_route(an_ane_program *p) {
    p->route->unload(p);
    return ANNEAL_OK;
}

static void release(an_ane_program *p) {
    if (p->counted) an_ane_dismiss();
    an_buffer_free(&p->text);
    an_buffer_free(&p->weights);
    an_arena_free(&p->arena);
    free(p);
}

static void unload(void *context) {
    in_pool(context, unload_from_route);
    an_ane_unstage(context);
    release(context);
}

/* ---- On the caller's thread ---- */

static an_code given_up(an_error *error) {
    return an_fail(error, ANNEAL_BACKEND, "the Neural Engine was given up while it held this program");
}

an_code an_ane_map(const an_ane_program *p, int side, size_t slot, uint8_t **out, an_error *error) {
    AN_ASSERT(slot < p->block_counts[side]);
    if (p->lost) return given_up(error);
    *out = p->route->map(p, side, slot);
    return *out ? ANNEAL_OK : an_fail(error, ANNEAL_BACKEND, "the system would not lock a surface");
}

void an_ane_unmap(const an_ane_program *p, int side, size_t slot) {
    if (p->route->unmap) p->route->unmap(p, side, slot);
}

static an_code send_request(an_ane_program *p, void (*run)(void *), double seconds, an_error *error) {
    if (p->lost) return given_up(error);
    p->work = (an_ane_request){.run = run, .context = p, .seconds = seconds};
    an_code code = an_ane_thread_run(&p->work, error);
    p->lost = code != ANNEAL_OK;
    if (p->lost || p->outcome.code == ANNEAL_OK) return code;
    return an_fail(error, p->outcome.code, "%s", p->outcome.message);
}

an_code an_ane_evaluate(an_ane_program *p, size_t function, an_error *error) {
    if (function >= p->function_count) /* the device would silently run another */
        return an_fail(error, ANNEAL_INVALID, "the program has no function number %zu", function);
    if (!p->lost) p->running = function;
    return send_request(p, evaluate, deadline(), error);
}

void an_ane_unload(an_ane_program *p) {
    if (!p) return;
    p->unload = (an_ane_request){.run = unload, .context = p, .seconds = deadline()};
    (void)an_ane_thread_run(&p->unload, NULL);
}

static an_code write_out(an_ane_program *p, an_program *source, an_error *error) {
    if (!describe(p, source)) return an_no_memory(error);
    AN_TRY(an_ane_admit(error));
    p->counted = true;
    AN_TRY(an_mil_merge_weights(source, p->route->weights, &p->weights, error));
    AN_TRY(an_mil_print(source, &p->text, error));
    return an_ane_fingerprint_of(&p->text, &p->weights, &p->fingerprint, error);
}

an_code an_ane_load(const an_ane_route *route, an_program *source, bool patient, an_ane_program **out,
                    an_error *error) {
    *out = NULL;
    AN_TRY(an_ane_thread_check(error));
    an_ane_program *p = calloc(1, sizeof *p);
    if (!p) return an_no_memory(error);
    p->route = route;
    p->patient = patient;
    an_code code = write_out(p, source, error);
    if (code != ANNEAL_OK) {
        release(p);
        return code;
    }
    code = send_request(p, load, LOAD_FACTOR * deadline(), error);
    if (code == ANNEAL_OK)
        *out = p;
    else
        an_ane_unload(p);
    return code;
}
