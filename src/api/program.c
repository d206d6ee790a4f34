#include "api/program.h"

#include <stdlib.h>

#include "api/arguments.h"
#include "api/ports.h"
#include "base/watch.h"

enum { ALIGNMENT = _Alignof(max_align_t) };

typedef struct {
    anneal_program *program;
    unsigned cancellations; /* when the call began */
    anneal_outputs **out;
} call;

static bool is_cancelled(void *user) {
    const call *c = user;
    return atomic_load_explicit(&c->program->cancellations, memory_order_relaxed) != c->cancellations;
}

static void *put(char **cursor, const void *bytes, size_t size) {
    void *at = *cursor;
    if (bytes && size) memcpy(at, bytes, size);
    *cursor += an_round_up(size, ALIGNMENT);
    return at;
}

/* In one block, so that one free releases it. */
static anneal_outputs *copy_outputs(const anneal_program *program, an_watch *watch) {
    const anneal_program_info *info = &program->info;
    size_t size = sizeof(anneal_outputs) + info->output_count * sizeof(anneal_tensor) + 2 * ALIGNMENT;
    for (size_t i = 0; i < info->output_count; i++)
        size += strlen(info->outputs[i]->name) + sizeof program->outputs[i].type.dims +
                an_type_bytes(&program->outputs[i].type) + 2 * ALIGNMENT;
    char *cursor = malloc(size);
    if (!cursor) return NULL;
    anneal_outputs *outputs = put(&cursor, NULL, sizeof *outputs);
    anneal_tensor *tensors = put(&cursor, NULL, info->output_count * sizeof *tensors);
    *outputs = (anneal_outputs){tensors, info->output_count};
    for (size_t i = 0; i < info->output_count; i++) {
        const an_tensor *from = &program->outputs[i];
        const anneal_port *port = info->outputs[i];
        tensors[i] =
            (anneal_tensor){.dtype = port->dtype, .rank = from->type.rank, .byte_length = an_type_bytes(&from->type)};
        tensors[i].name = put(&cursor, port->name, strlen(port->name) + 1);
        tensors[i].shape = put(&cursor, from->type.dims, sizeof from->type.dims);
        void *data = put(&cursor, NULL, tensors[i].byte_length);
        an_copy_bytes((an_pace){watch, 0}, data, from->data, tensors[i].byte_length);
        tensors[i].data = data;
    }
    return outputs;
}

static an_code deliver(void *user, an_error *error) {
    const call *c = user;
    an_watch watch = {.interrupted = is_cancelled, .user = user};
    *c->out = copy_outputs(c->program, &watch);
    if (!an_has_stopped(&watch)) return *c->out ? ANNEAL_OK : an_no_memory(error);
    free(*c->out);
    *c->out = NULL;
    return an_fail(error, ANNEAL_CANCELLED, "the evaluation was cancelled");
}

an_code an_program_run(anneal_program *program, const anneal_tensor *inputs, size_t count, an_evaluation evaluation,
                       an_error *error) {
    evaluation.inputs = program->inputs;
    evaluation.outputs = program->outputs;
    pthread_mutex_lock(&program->lock);
    an_code code = an_ports_bind_inputs(program, inputs, count, error);
    if (code == ANNEAL_OK) code = program->backend->evaluate(program->runnable, &evaluation, error);
    pthread_mutex_unlock(&program->lock);
    return code;
}

void an_program_reset_state(anneal_program *program, an_state **state) {
    if (!program->info.state_count) return;
    pthread_mutex_lock(&program->lock);
    if (*state) program->backend->free_state(program->runnable, *state);
    *state = NULL;
    pthread_mutex_unlock(&program->lock);
}

uint64_t an_program_bytes(anneal_program *program, bool trim) {
    pthread_mutex_lock(&program->lock);
    if (trim && program->backend->trim) program->backend->trim(program->runnable);
    uint64_t bytes = program->backend->describe_program(program->runnable).bytes;
    pthread_mutex_unlock(&program->lock);
    return bytes;
}

anneal_code anneal_program_evaluate(anneal_program *program, const anneal_tensor *inputs, size_t input_count,
                                    anneal_outputs **out, anneal_error *error) {
    AN_REQUIRE(out, error);
    *out = NULL;
    AN_REQUIRE(program, error);
    if (input_count) AN_REQUIRE(inputs, error);
    call c = {.program = program, .cancellations = atomic_load(&program->cancellations), .out = out};
    an_evaluation evaluation = {.interrupted = is_cancelled, .deliver = deliver, .user = &c, .state = &program->state};
    return an_program_run(program, inputs, input_count, evaluation, error);
}

void anneal_outputs_free(anneal_outputs *outputs) { free(outputs); }

const anneal_program_info *anneal_program_describe(const anneal_program *program) {
    return program ? &program->info : NULL;
}

void anneal_program_reset(anneal_program *program) {
    if (program) an_program_reset_state(program, &program->state);
}

void anneal_program_cancel(anneal_program *program) {
    if (program) atomic_fetch_add(&program->cancellations, 1);
}

void anneal_program_free(anneal_program *program) {
    if (!program) return;
    anneal_program_reset(program);
    if (program->backend) program->backend->destroy_program(program->runnable);
    pthread_mutex_destroy(&program->lock);
    an_arena_free(&program->arena);
    free(program);
}
