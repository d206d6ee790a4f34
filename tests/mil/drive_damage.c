/* drive_damage.c: cuts and alters a program's file at seeded places, and takes each result as far as it will go: lint,
 * port, compile, evaluate. It is the sanitizers that judge.
 *
 * Usage: drive_damage FILE.mil|FILE.mlmodel [ROUNDS]. Prints how many could be read, and how many were tried. */
#include <stdio.h>
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/gate.h"
#include "mil/lint.h"
#include "mil/mil.h"
#include "mil/port.h"

enum { LARGEST_INPUT = 1 << 16 };

static size_t next_random(size_t below) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % below;
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* In text, mostly a digit, since that leaves the syntax whole and reaches the type rules and the backend. */
static size_t damage(char *bytes, size_t size, bool is_text) {
    size_t at = next_random(size), way = next_random(10);
    if (way == 0) return at;
    while (is_text && way > 2 && at + 1 < size && !is_digit(bytes[at])) at++;
    bytes[at] = (char)(!is_text ? next_random(256) : way > 2 ? '0' + next_random(10) : ' ' + next_random(95));
    return size;
}

static void evaluate(const an_func *func, an_runnable *runnable) {
    static const char zeros[LARGEST_INPUT];
    an_tensor *tensors = calloc(func->input_count + func->output_count + 1, sizeof *tensors);
    bool fits = tensors != NULL;
    for (size_t i = 0; fits && i < func->input_count; i++) {
        tensors[i] = (an_tensor){func->inputs[i]->type, zeros};
        for (int axis = 0; axis < tensors[i].type.rank; axis++)
            if (tensors[i].type.dims[axis] < 0) tensors[i].type.dims[axis] = (int64_t)next_random(4);
        fits = an_type_fits(&tensors[i].type) && an_type_bytes(&tensors[i].type) <= sizeof zeros;
    }
    if (fits)
        (void)an_cpu_runner.evaluate(runnable,
                                     &(an_evaluation){.inputs = tensors, .outputs = tensors + func->input_count}, NULL);
    free(tensors);
}

static void exercise(an_program *program) {
    an_diagnostics list = {0};
    an_buffer text = {0};
    if (an_lint_general(program->funcs, &list)) an_lint_ane(program->funcs, (an_target){0}, &list);
    an_diagnostics_free(&list);
    (void)an_mil_print(program, &text, NULL);
    an_port_options port = {.opset = next_random(2) ? 16 : 18, .fp16_io = next_random(2)};
    an_gate_request request = {"cpu", &an_cpu_backend, NULL, {1, 16 << 20, next_random(2)}};
    an_compiled compiled = {0};
    if ((next_random(3) || an_mil_port(program, &port, &text, NULL) == ANNEAL_OK) &&
        an_gate(program->funcs, &request, &list, &compiled, NULL) == ANNEAL_OK)
        evaluate(program->funcs, compiled.runnable);
    an_cpu_runner.destroy(compiled.runnable);
    an_diagnostics_free(&list);
    an_buffer_free(&text);
}

int main(int argc, char **argv) {
    an_buffer original;
    if (argc < 2 || an_read_text(argv[1], 1 << 20, &original, NULL) != ANNEAL_OK) return 2;
    bool is_text = strncmp(original.data, "program", 7) == 0;
    long rounds = argc > 2 ? strtol(argv[2], NULL, 10) : 2000, read = 0;
    for (long i = 0; i < rounds; i++) {
        char *bytes = malloc(original.length);
        if (!bytes) break;
        size_t size = damage(memcpy(bytes, original.data, original.length), original.length, is_text);
        an_program *program;
        an_code code = is_text ? an_mil_parse(bytes, size, NULL, &program, NULL, NULL)
                               : an_mil_decode(bytes, size, NULL, &program, NULL);
        free(bytes);
        read += code == ANNEAL_OK;
        if (code == ANNEAL_OK) exercise(program);
        an_program_free(program);
    }
    printf("%ld %ld\n", read, rounds);
    an_buffer_free(&original);
    return 0;
}
