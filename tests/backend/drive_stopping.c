/* drive_stopping PROGRAM THREADS [TRIES]: how often the CPU asks whether to stop, while it compiles and while it
 * evaluates, and what follows if it is told to. Times are this thread's own, so other processes do not show in them. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "api/program.h"
#include "base/watch.h"
#include "mil/mil.h"

typedef struct {
    size_t looks, stop_at; /* 0 is never */
    double began, last, longest;
} watcher;

static an_error error;

static void require(bool fine, const char *what) {
    if (fine) return;
    (void)fprintf(stderr, "%s: %s\n", what, error.message);
    exit(1);
}

static double own_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static watcher start(size_t stop_at) {
    double now = own_time();
    return (watcher){.stop_at = stop_at, .began = now, .last = now};
}

static bool look(void *user) {
    watcher *w = user;
    double now = own_time();
    w->longest = fmax(w->longest, now - w->last);
    w->last = now;
    return ++w->looks == w->stop_at;
}

static void report(const char *name, const watcher *w) {
    printf("{\"stage\": \"%s\", \"looks\": %zu, \"longest_s\": %g, \"total_s\": %g}\n", name, w->looks, w->longest,
           w->last - w->began);
}

static an_code compile(an_compilation *c, watcher *w, anneal_program **out) {
    an_watch watch = {.interrupted = look, .user = w};
    c->bounds.watch = &watch;
    an_code code = an_compilation_run(c, out, &error);
    c->bounds.watch = NULL;
    (void)look(w);
    return code;
}

static anneal_tensor *make_inputs(const anneal_program_info *info) {
    anneal_tensor *inputs = calloc(info->input_count + 1, sizeof *inputs);
    require(inputs, "memory");
    for (size_t i = 0; i < info->input_count; i++) {
        const anneal_port *port = info->inputs[i];
        an_type type = an_ports_type_of(port);
        void *data = calloc(an_type_bytes(&type), 1);
        require(data, "memory");
        if (an_dtype_is_float(type.dtype)) an_ports_invent_elements(&type, data);
        inputs[i] = (anneal_tensor){NULL, port->dtype, port->rank, port->shape, data, an_type_bytes(&type)};
    }
    return inputs;
}

static an_code evaluate(anneal_program *program, const anneal_tensor *inputs, watcher *w) {
    an_code code = an_program_run(program, inputs, program->info.input_count,
                                  (an_evaluation){.interrupted = look, .user = w}, &error);
    (void)look(w);
    return code;
}

int main(int count, char **arguments) {
    require(count >= 3, "usage");
    an_compilation c = {.options.threads = (int32_t)strtol(arguments[2], NULL, 10)};
    long tries = count > 3 ? strtol(arguments[3], NULL, 10) : 1;
    require(an_choices_read(&c.choices, "cpu", NULL, &error) == ANNEAL_OK &&
                an_mil_read(arguments[1], &c.source, NULL, &error) == ANNEAL_OK,
            "reading");
    anneal_program *program = NULL, *other;
    watcher w = start(0);
    for (long i = 0; i < tries; i++) {
        anneal_program_free(program);
        w = start(0);
        require(compile(&c, &w, &program) == ANNEAL_OK, "compiling");
        report("compile", &w);
    }
    if (w.looks > 1) {
        w = start(w.looks / 2);
        require(compile(&c, &w, &other) == ANNEAL_CANCELLED && !other, "a compile went on");
    }

    anneal_tensor *inputs = make_inputs(&program->info);
    size_t fewest = SIZE_MAX;
    for (long i = 0; i < tries; i++) {
        w = start(0);
        require(evaluate(program, inputs, &w) == ANNEAL_OK, "evaluating");
        report("evaluate", &w);
        fewest = an_min(fewest, w.looks - 1);
    }
    size_t size = an_type_bytes(&program->outputs->type);
    void *expected = malloc(size);
    require(expected, "memory");
    memcpy(expected, program->outputs->data, size);
    /* With other threads, the number of looks differs from one evaluation to the next. */
    for (size_t fifth = 1; fifth < 5; fifth++) {
        w = start(fewest * fifth / 5 + 1);
        an_code code = evaluate(program, inputs, &w);
        require(code == (w.looks > w.stop_at ? ANNEAL_CANCELLED : ANNEAL_OK), "an evaluation went on");
        report("stop", &w);
    }
    w = start(0);
    require(evaluate(program, inputs, &w) == ANNEAL_OK && memcmp(expected, program->outputs->data, size) == 0,
            "the results changed");

    free(expected);
    for (size_t i = 0; i < program->info.input_count; i++) free((void *)inputs[i].data);
    free(inputs);
    anneal_program_free(program);
    an_compilation_free(&c);
    return 0;
}
