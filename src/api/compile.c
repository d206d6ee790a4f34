#include "api/compile.h"

#include <stdlib.h>

#include "api/arguments.h"
#include "api/ports.h"
#include "api/program.h"
#include "backend/gate.h"
#include "base/watch.h"
#include "ir/clone.h"
#include "mil/mil.h"

static const char *keep(anneal_program *program, const char *text, bool *fine) {
    const char *copy = an_arena_copy(&program->arena, text, strlen(text));
    if (!copy) *fine = false;
    return copy;
}

static bool describe_warnings(anneal_program *program, const an_compilation *c, const char *note) {
    size_t count = c->reading.count + c->linting.count;
    const anneal_warning **list = an_arena_alloc(&program->arena, (count + 1) * sizeof(anneal_warning *));
    anneal_warning *warnings = an_arena_alloc(&program->arena, (count + 1) * sizeof *warnings);
    if (!list || !warnings) return false;
    bool fine = true;
    for (size_t i = 0; i < count; i++) {
        const an_diagnostic *d = i < c->reading.count ? &c->reading.items[i] : &c->linting.items[i - c->reading.count];
        warnings[i] = (anneal_warning){d->rule, keep(program, d->message, &fine), d->place.line, d->place.column};
        list[i] = &warnings[i];
    }
    if (note) {
        warnings[count] = (anneal_warning){"remote-fallback", note, 0, 0};
        list[count] = &warnings[count];
        count++;
    }
    program->info.warnings = list;
    program->info.warning_count = count;
    return fine;
}

static bool describe(anneal_program *program, const an_compilation *c) {
    anneal_program_info *info = &program->info;
    const an_choice *choices = c->choices.items;
    anneal_fallback *fallbacks = an_arena_alloc(&program->arena, c->choices.chosen * sizeof *fallbacks);
    if (!fallbacks) return false;
    bool fine = true;
    for (size_t i = 0; i < c->choices.chosen; i++)
        fallbacks[i] =
            (anneal_fallback){keep(program, choices[i].name, &fine), keep(program, choices[i].failure.message, &fine)};
    an_runnable_info running = program->backend->describe_program(program->runnable);
    *info = (anneal_program_info){.function = keep(program, c->func->name, &fine),
                                  .backend = keep(program, choices[c->choices.chosen].name, &fine),
                                  .fallbacks = fallbacks,
                                  .fallback_count = c->choices.chosen,
                                  .kernels = running.kernels,
                                  .threads = running.threads};
    return fine && an_ports_describe(program, c->func) && describe_warnings(program, c, running.note);
}

/* The gate rewrites a function for one backend, so each gets a copy, in a program that borrows the source's text. */
static an_code try_backend(an_compilation *c, const an_choice *choice, an_runnable **out, an_error *error) {
    an_program borrowed = {.path = c->source->path,
                           .text = c->source->text,
                           .text_length = c->source->text_length,
                           .minor_version = c->source->minor_version,
                           .build_info = c->source->build_info,
                           .build_info_count = c->source->build_info_count,
                           .bounds = c->bounds};
    an_runnable_options options = {.threads = c->options.threads,
                                   .memory_limit = c->options.memory_limit,
                                   .verbatim = c->options.verbatim,
                                   .name = choice->name,
                                   .watch = c->bounds.watch};
    an_func *copy;
    *out = NULL;
    an_diagnostics_free(&c->linting);
    an_code code = an_func_clone(c->func, &borrowed, &copy, error);
    if (code == ANNEAL_OK) code = an_gate_program(copy, choice->backend, &options, &c->linting, out, error);
    an_arena_free(&borrowed.arena);
    return code;
}

/* Tries each backend in turn. A fault of the program itself ends that, since it would be the same on the next one. */
static an_code compile(an_compilation *c, anneal_program *program, an_error *error) {
    AN_TRY(an_diagnostics_result(&c->reading, c->source, false, error));
    if (!c->func) AN_TRY(an_choose_func(c->source, c->options.function, &c->func, error));
    for (c->choices.chosen = 0; c->choices.chosen < c->choices.count; c->choices.chosen++) {
        an_choice *choice = &c->choices.items[c->choices.chosen];
        an_error failure;
        an_code code = try_backend(c, choice, &program->runnable, &failure);
        if (code != ANNEAL_OK && (c->linting.errors || c->choices.count == 1 || an_has_stopped(c->bounds.watch)))
            return an_fail(error, code, "%s", failure.message);
        if (code != ANNEAL_OK && choice->backend) choice->failure = failure;
        if (!program->runnable || !choice->backend) continue;
        program->backend = choice->backend;
        return describe(program, c) ? ANNEAL_OK : an_no_memory(error);
    }
    return an_choices_fail(&c->choices, error);
}

static an_code begin(an_compilation *c, const anneal_program_options *options, an_error *error) {
    AN_TRY(an_arguments_read_program_options(options, &c->options, error));
    return an_choices_read(&c->choices, c->options.backend, NULL, error);
}

an_code an_compilation_parse(an_compilation *c, const char *text, size_t length, const anneal_weight_file *weights,
                             size_t weight_count, an_error *error) {
    AN_TRY(an_mil_parse_within(c->bounds, text, length, NULL, &c->source, &c->reading, error));
    an_mil_bind_memory(c->source, weights, weight_count, &c->reading);
    return ANNEAL_OK;
}

an_code an_compilation_run(an_compilation *c, anneal_program **out, an_error *error) {
    anneal_program *program = calloc(1, sizeof *program);
    *out = program;
    if (!program) return an_no_memory(error);
    program->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    an_code code = compile(c, program, error);
    if (code == ANNEAL_OK) return code;
    anneal_program_free(program);
    *out = NULL;
    return code;
}

void an_compilation_free(an_compilation *c) {
    an_diagnostics_free(&c->reading);
    an_diagnostics_free(&c->linting);
    an_program_free(c->source);
}

/* `code` says how reading went. */
static an_code finish(an_compilation *c, an_code code, anneal_program **out, an_error *error) {
    if (code == ANNEAL_OK) code = an_compilation_run(c, out, error);
    an_compilation_free(c);
    return code;
}

anneal_code anneal_program_compile(const char *path, const anneal_program_options *options, anneal_program **out,
                                   anneal_error *error) {
    AN_REQUIRE(out, error);
    *out = NULL;
    AN_REQUIRE(path, error);
    an_compilation c = {0};
    AN_TRY(begin(&c, options, error));
    return finish(&c, an_mil_read(path, &c.source, &c.reading, error), out, error);
}

anneal_code anneal_program_compile_text(const char *text, size_t length, const anneal_weight_file *weights,
                                        size_t weight_count, const anneal_program_options *options,
                                        anneal_program **out, anneal_error *error) {
    AN_REQUIRE(out, error);
    *out = NULL;
    AN_REQUIRE(text, error);
    if (weight_count) AN_REQUIRE(weights, error);
    for (size_t i = 0; i < weight_count; i++)
        if (!weights[i].name || !weights[i].data)
            return an_fail(error, ANNEAL_INVALID, "weights[%zu] lacks its name or its data", i);
    an_compilation c = {0};
    AN_TRY(begin(&c, options, error));
    return finish(&c, an_compilation_parse(&c, text, length, weights, weight_count, error), out, error);
}
