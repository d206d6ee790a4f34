/* program.c: a program's life on the device, whatever the route. */
#include <stdlib.h>
#include <time.h>

#include "backend/ane/device.h"
#include "mil/mil.h"

enum { EVALUATION_SECONDS = 30, LOAD_FACTOR = 20 };

static double deadline(void) {
    const char *chosen = getenv("ANNEAL_ANE_DEADLINE_MS");
    long milliseconds = chosen ? strtol(chosen, NULL, 10) : 0;
    return milliseconds > 0 ? (double)milliseconds / 1000 : EVALUATION_SECONDS;
}

bool an_ane_retry(const an_ane_program *program, bool compiling, int tries) {
    const char *said = program->outcome.message;
    /* Code 54 is a full pool, which a process that has just ended frees within seconds. */
    bool passing = strstr(said, "(transient; retry") ||
                   (compiling ? !strstr(said, "InvalidMILProgram") : strstr(said, "(code 54)") != NULL);
    if (!program->patient || !passing || tries > (compiling ? 4 : 6)) return false;
    long tenths = 1L << (tries - 1);
    nanosleep(&(struct timespec){tenths / 10, tenths % 10 * 100000000}, NULL);
    return true;
}

/* ---- Ports ---- */

void an_usual_layout(an_ane_port *port, size_t row_alignment) {
    const an_type *type = &port->type;
    size_t width = (size_t)(type->rank ? type->dims[type->rank - 1] : 1), element = an_dtype_bits(type->dtype) / 8;
    size_t rows = (size_t)an_type_elements(type, 0) / width, row = an_round_up(width * element, row_alignment);
    memcpy(port->sizes, (size_t[]){1, rows, 1, 1, width}, sizeof port->sizes);
    memcpy(port->strides, (size_t[]){rows * row, row, row, row, element}, sizeof port->strides);
}

static bool describe_side(an_ane_program *p, an_ane_function *function, int side, an_value *const *values,
                          size_t count) {
    an_ane_port *ports = function->ports[side] = an_arena_alloc(&p->arena, count * sizeof *ports);
    function->counts[side] = count;
    p->block_counts[side] = an_max(p->block_counts[side], count);
    for (size_t i = 0; ports && i < count; i++) {
        ports[i] = (an_ane_port){.name = an_arena_copy(&p->arena, values[i]->name, strlen(values[i]->name)),
                                 .type = values[i]->type};
        if (!ports[i].name) return false;
        for (size_t j = 0; j < count; j++) ports[i].slot += strcmp(values[j]->name, values[i]->name) < 0;
    }
    return ports != NULL;
}

static bool describe(an_ane_program *p, const an_program *source) {
    for (const an_func *func = source->funcs; func; func = func->next) p->function_count++;
    an_ane_function *function = p->functions = an_arena_alloc(&p->arena, p->function_count * sizeof *function);
    for (const an_func *func = source->funcs; function && func; func = func->next, function++) {
        function->name = an_arena_copy(&p->arena, func->name, strlen(func->name));
        if (!function->name || !describe_side(p, function, AN_IN, func->inputs, func->input_count) ||
            !describe_side(p, function, AN_OUT, func->outputs, func->output_count))
            return false;
    }
    for (int side = AN_IN; side <= AN_OUT; side++)
        p->blocks[side] = an_arena_alloc(&p->arena, p->block_counts[side] * sizeof(void *));
    return p->functions && p->blocks[AN_IN] && p->blocks[AN_OUT];
}

/* ---- Errands ---- */

static void in_pool(an_ane_program *p, an_code (*work)(an_ane_program *)) {
    void *pool = p->route != &an_e5rt_route ? an_apple.push_pool() : NULL;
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
    int tries = 0;
    do in_pool(p, p->route->evaluate);
    while (p->outcome.code != ANNEAL_OK && an_ane_retry(p, false, ++tries));
}

static an_code unload(an_ane_program *p) {
    p->route->unload(p);
    return ANNEAL_OK;
}

static void release(an_ane_program *p) {
    an_ane_dismiss(p);
    an_buffer_free(&p->text);
    an_buffer_free(&p->weights);
    an_arena_free(&p->arena);
    free(p);
}

static void farewell(void *context) {
    in_pool(context, unload);
    an_unstage(context);
    release(context);
}

static an_code given_up(an_error *error) {
    return an_fail(error, ANNEAL_BACKEND, "the Neural Engine was given up while it held this program");
}

an_code an_ane_map(const an_ane_program *p, int side, size_t slot, uint8_t **out, an_error *error) {
    if (p->lost) return given_up(error);
    *out = p->route->map(p, side, slot, false);
    return *out ? ANNEAL_OK : an_fail(error, ANNEAL_BACKEND, "the system would not lock a surface");
}

static an_code send_errand(an_ane_program *p, void (*run)(void *), double seconds, an_error *error) {
    if (p->lost) return given_up(error);
    p->work = (an_errand){run, p, seconds, NULL};
    an_code code = an_courier_run(&p->work, error);
    p->lost = code != ANNEAL_OK;
    if (p->lost || p->outcome.code == ANNEAL_OK) return code;
    return an_fail(error, p->outcome.code, "%s", p->outcome.message);
}

an_code an_ane_evaluate(an_ane_program *p, size_t function, an_error *error) {
    if (function >= p->function_count) /* the device would run another without a word */
        return an_fail(error, ANNEAL_INVALID, "the program has no function number %zu", function);
    if (!p->lost) p->running = function;
    return send_errand(p, evaluate, deadline(), error);
}

void an_ane_unload(an_ane_program *p) {
    if (!p) return;
    p->farewell = (an_errand){farewell, p, deadline(), NULL};
    (void)an_courier_run(&p->farewell, NULL);
}

static an_code write_out(an_ane_program *p, an_program *source, an_error *error) {
    if (!describe(p, source)) return an_no_memory(error);
    AN_TRY(an_ane_admit(p, error));
    AN_TRY(an_mil_merge_weights(source, p->route->weights, &p->weights, error));
    return an_mil_print(source, &p->text, error);
}

an_code an_ane_load(const an_route *route, an_program *source, bool patient, an_ane_program **out, an_error *error) {
    *out = NULL;
    AN_TRY(an_courier_check(error));
    an_ane_program *p = calloc(1, sizeof *p);
    if (!p) return an_no_memory(error);
    p->route = route;
    p->patient = patient;
    an_code code = write_out(p, source, error);
    if (code != ANNEAL_OK) {
        release(p);
        return code;
    }
    code = send_errand(p, load, LOAD_FACTOR * deadline(), error);
    if (code == ANNEAL_OK)
        *out = p;
    else
        an_ane_unload(p);
    return code;
}
