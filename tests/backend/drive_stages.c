/* Shows what each stage makes of a MIL text.
 *
 *     drive_stages passes FILE                 the function after the gate, for the CPU
 *     drive_stages plan FILE exact|int8|int4   the CPU's instructions for a language model
 *     drive_stages steps FILE BACKEND THREADS CHUNK COUNT [OUTPUT...]
 *                                              the outputs after each of the tokens 0 to COUNT - 1, a line for each */
#include <stdio.h>
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/cpu/step/model.h"
#include "backend/gate.h"
#include "backend/registry.h"
#include "mil/mil.h"

enum { MOST_TOKENS = 512, MOST_PAGES = 4, MOST_OUTPUTS = 4 };

static const an_compile_options LIMITS = {
    .threads = 1, .max_tokens = MOST_TOKENS, .max_rows = MOST_TOKENS, .max_context = MOST_TOKENS};

static int32_t number(const char *text) { return (int32_t)strtol(text, NULL, 10); }

static an_code show_passes(an_program *program, an_buffer *out, an_error *error) {
    an_diagnostics list = {0};
    an_runnable *runnable;
    an_runnable_options options = {.name = "cpu", .threads = 1};
    an_code code = an_gate_program(program->funcs, &an_cpu_backend, &options, &list, &runnable, error);
    an_cpu_backend.destroy_program(runnable);
    an_diagnostics_free(&list);
    if (code != ANNEAL_OK) return code;
    for (an_op *op = program->funcs->ops; op; op = op->next) op->is_inline = op->kind == AN_OP_CONST;
    return an_mil_print(program, out, error);
}

static an_code show_plan(an_func *func, const char *weights, an_buffer *out, an_error *error) {
    an_compile_options options = LIMITS;
    if (strcmp(weights, "int8") == 0) options.weights = ANNEAL_WEIGHTS_INT8;
    if (strcmp(weights, "int4") == 0) options.weights = ANNEAL_WEIGHTS_INT4;
    AN_TRY(an_gate_model(func, &an_cpu_backend, error));
    return an_cpu_print_plan(func, &options, out, error);
}

typedef struct {
    const an_backend *backend;
    an_exec *exec;
    an_page *pages[MOST_PAGES];
    size_t page_count;
    an_step_output outputs[MOST_OUTPUTS];
    size_t output_count;
} stepper;

static void put_floats(an_buffer *out, const float *values, size_t count) {
    for (size_t i = 0; i < count; i++) an_buffer_printf(out, "%a ", (double)values[i]);
}

static an_code step(stepper *s, int32_t position, int32_t count, an_buffer *out, an_error *error) {
    int32_t tokens[MOST_TOKENS];
    an_logits logits[MOST_TOKENS];
    for (int32_t i = 0; i < count; i++) {
        tokens[i] = position + i;
        logits[i] = (an_logits){.row = i, .limit = s->backend->describe(s->exec).vocabulary};
    }
    an_step work = {.tokens = tokens,
                    .spans = &(an_span){.pages = s->pages, .position = position, .count = count},
                    .span_count = 1,
                    .logits = logits,
                    .logits_count = (size_t)count,
                    .outputs = s->outputs,
                    .output_count = s->output_count};
    AN_TRY(s->backend->step(s->exec, &work, error));
    for (size_t row = 0; row < (size_t)count; row++) {
        put_floats(out, logits[row].values, logits[row].count);
        for (const an_step_output *output = s->outputs; output < s->outputs + s->output_count; output++)
            put_floats(out, output->values + row * output->stride, output->width);
        an_buffer_add_text(out, "\n");
    }
    return ANNEAL_OK;
}

static an_code run_steps(stepper *s, int32_t chunk, int32_t count, an_buffer *out, an_error *error) {
    bool keeps_pages = s->backend->describe(s->exec).state.page_bytes[AN_STATE_PAGED] > 0;
    for (; keeps_pages && s->page_count < MOST_PAGES; s->page_count++)
        AN_TRY(s->backend->page_new(s->exec, AN_STATE_PAGED, &s->pages[s->page_count], error));
    for (int32_t position = 0; position < count; position += chunk)
        AN_TRY(step(s, position, count - position < chunk ? count - position : chunk, out, error));
    return ANNEAL_OK;
}

static an_code show_steps(an_func *func, char **arguments, an_buffer *out, an_error *error) {
    stepper s = {0};
    an_compile_options options = LIMITS;
    options.threads = number(arguments[1]);
    for (char **name = arguments + 4; *name; name++) s.outputs[s.output_count++].name = *name;
    AN_TRY(an_backend_find(arguments[0], &s.backend, error));
    AN_TRY(an_gate_compile(func, s.backend, &options, &s.exec, error));
    an_code code = run_steps(&s, number(arguments[2]), number(arguments[3]), out, error);
    for (size_t i = 0; i < s.page_count; i++) s.backend->page_free(s.exec, AN_STATE_PAGED, s.pages[i]);
    s.backend->destroy(s.exec);
    return code;
}

static an_code show(const char *stage, an_program *program, char **arguments, an_buffer *out, an_error *error) {
    if (strcmp(stage, "passes") == 0) return show_passes(program, out, error);
    if (strcmp(stage, "plan") == 0) return show_plan(program->funcs, arguments[0], out, error);
    return show_steps(program->funcs, arguments, out, error);
}

int main(int count, char **arguments) {
    if (count < 3) return 2;
    an_program *program = NULL;
    an_buffer out = {0};
    an_error error;
    an_code code = an_mil_read(arguments[2], &program, NULL, &error);
    if (code == ANNEAL_OK) code = show(arguments[1], program, arguments + 3, &out, &error);
    if (code != ANNEAL_OK)
        (void)fprintf(stderr, "%s\n", error.message);
    else if (out.data)
        (void)fputs(out.data, stdout);
    an_buffer_free(&out);
    an_program_free(program);
    return code != ANNEAL_OK;
}
