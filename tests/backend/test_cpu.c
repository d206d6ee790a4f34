/* The CPU backend is right, and gives the same bits however the work is cut. */
#include <fenv.h>
#include <stdlib.h>

#include "backend/toy.h"
#include "base/cpu_features.h"
#include "ir/builder.h"
#include "kernels/kernels.h"
#include "unit.h"

enum { LENGTH = 270 };
#ifdef __SANITIZE_THREAD__
enum { HEAD_ROUNDS = 12 }; /* each kind of request once, since a race does not depend on the numbers */
#else
enum { HEAD_ROUNDS = 120 };
#endif
typedef float logits[VOCABULARY];

static toy open_toy(toy_options options) {
    toy model;
    an_error error;
    if (toy_open(&model, options, &error) != ANNEAL_OK) fail_msg("%s", error.message);
    return model;
}

/* One step of the text, behind `neighbour` other tokens of another sequence. */
static an_code step(toy *model, size_t from, size_t count, size_t neighbour, an_logits *asked, size_t asked_count) {
    int32_t tokens[CONTEXT];
    for (size_t i = 0; i < neighbour + count; i++)
        tokens[i] = i < neighbour ? (int32_t)i : toy_token(from + i - neighbour);
    an_span spans[] = {{.pages = model->pages[1], .position = 0, .count = (int32_t)neighbour},
                       {.pages = model->pages[0], .position = (int32_t)from, .count = (int32_t)count}};
    an_step work = {.tokens = tokens,
                    .spans = neighbour ? spans : spans + 1,
                    .span_count = neighbour ? 2 : 1,
                    .logits = asked,
                    .logits_count = asked_count};
    return model->backend->step(model->exec, &work, NULL);
}

/* The last logits of the text from `from` to `to`, read in chunks. */
static void read_text(toy *model, size_t from, size_t to, size_t chunk, size_t neighbour, logits out) {
    for (size_t count; from < to; from += count) {
        count = an_min(chunk, to - from);
        an_logits asked[] = {{.row = (int32_t)(neighbour + count - 1), .limit = VOCABULARY}, {.limit = VOCABULARY}};
        assert_int_equal(step(model, from, count, neighbour, asked, from + count < to ? 0 : 1 + (neighbour > 0)),
                         ANNEAL_OK);
        if (from + count == to) memcpy(out, asked[0].values, sizeof(logits));
    }
}

static void assert_near_reference(toy *model, size_t position, double tolerance) {
    logits got = {0};
    double exact[VOCABULARY], error = 0, size = 0;
    read_text(model, 0, position + 1, CONTEXT, 0, got);
    toy_reference(model, position, exact);
    for (size_t i = 0; i < VOCABULARY; i++) {
        error += pow(got[i] - exact[i], 2);
        size += pow(exact[i], 2);
    }
    if (!(sqrt(error / size) < tolerance)) fail_msg("relative error %g at position %zu", sqrt(error / size), position);
}

static void every_kernel_set_matches_the_reference(void **state) {
    (void)state;
    for (size_t i = 0; an_kernels_at(i); i++) {
        const an_kernels *set = an_kernels_at(i);
        if (set->needs & ~an_cpu_features()) continue;
        setenv("ANNEAL_KERNELS", set->name, 1);
        toy model = open_toy((toy_options){0});
        unsetenv("ANNEAL_KERNELS");
        assert_string_equal(model.backend->describe(model.exec).kernels, set->name);
        /* The errors are 0.0002 and 0.0005, from the fp16 cache. Kernels that round activations to bf16 add more. */
        double tolerance = set->pairs == set->floats ? 0.0007 : 0.02;
        assert_near_reference(&model, 0, tolerance);
        assert_near_reference(&model, 130, tolerance);
        toy_close(&model);
    }
}

static void smaller_weights_stay_near_it(void **state) {
    (void)state;
    toy int8 = open_toy((toy_options){.options.weights = ANNEAL_WEIGHTS_INT8});
    toy int4 = open_toy((toy_options){.options.weights = ANNEAL_WEIGHTS_INT4});
    assert_near_reference(&int8, 20, 0.032); /* the error is 0.026 */
    assert_near_reference(&int4, 20, 0.24);  /* 0.204: random weights have no structure to spare them */
    assert_true(int4.backend->describe(int4.exec).weight_bytes < int8.backend->describe(int8.exec).weight_bytes);
    toy_close(&int8);
    toy_close(&int4);
}

static void threads_chunks_and_neighbours_change_no_bit(void **state) {
    (void)state;
    static const struct {
        int32_t threads;
        size_t chunk, neighbour;
    } cuts[] = {{1, LENGTH, 0}, {2, 1, 0}, {3, 7, 3}, {5, 129, 14}};
    for (anneal_weights weights = ANNEAL_WEIGHTS_EXACT; weights <= ANNEAL_WEIGHTS_INT4; weights++) {
        logits first, got;
        for (size_t i = 0; i < AN_COUNT(cuts); i++) {
            toy model = open_toy((toy_options){{.weights = weights, .threads = cuts[i].threads}, .odd_weights = true});
            read_text(&model, 0, LENGTH, cuts[i].chunk, cuts[i].neighbour, i ? got : first);
            if (i) assert_memory_equal(got, first, sizeof got);
            toy_close(&model);
        }
    }
}

static bool after_three(void *calls) { return ++*(int *)calls > 3; }

static void rewinding_copying_and_cancelling_change_no_bit(void **state) {
    (void)state;
    toy model = open_toy((toy_options){.odd_weights = true});
    logits first, got;
    read_text(&model, 0, 100, 100, 0, first);

    int32_t wrong[60] = {0};
    int calls = 0;
    an_step stray = {.tokens = wrong,
                     .spans = &(an_span){.pages = model.pages[0], .position = 70, .count = 60},
                     .span_count = 1,
                     .user = &calls};
    assert_int_equal(model.backend->step(model.exec, &stray, NULL), ANNEAL_OK);
    stray.interrupted = after_three;
    assert_int_equal(model.backend->step(model.exec, &stray, NULL), ANNEAL_CANCELLED);

    an_page *old = model.pages[0][0];
    model.backend->page_copy(model.exec, AN_STATE_PAGED, model.pages[1][0], old, 70);
    model.pages[0][0] = model.pages[1][0];
    model.pages[1][0] = old;
    fesetround(FE_UPWARD);
    read_text(&model, 70, 100, 9, 0, got);
    assert_int_equal(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    assert_memory_equal(got, first, sizeof got);
    toy_close(&model);
}

static bool counts_down(void *left) { return --*(int *)left == 0; }

/* The toy has a dozen instructions, and its head has hundreds of panels. */
static void a_step_stops_within_an_instruction(void **state) {
    (void)state;
    toy model = open_toy((toy_options){{.threads = 1}, .odd_weights = true});
    logits first, got;
    read_text(&model, 0, 60, 60, 0, first);
    int32_t tokens[60] = {0};
    int left = 0;
    an_logits last = {.row = 59, .limit = VOCABULARY, .keep = 5};
    an_step step = {.tokens = tokens,
                    .spans = &(an_span){.pages = model.pages[0], .position = 0, .count = 60},
                    .span_count = 1,
                    .logits = &last,
                    .logits_count = 1,
                    .interrupted = counts_down,
                    .user = &left};
    assert_int_equal(model.backend->step(model.exec, &step, NULL), ANNEAL_OK);
    int looks = -left;
    assert_true(looks > VOCABULARY / 32);
    for (int at = looks; at > 0; at -= at > 60 ? 23 : 3) {
        left = at;
        assert_int_equal(model.backend->step(model.exec, &step, NULL), ANNEAL_CANCELLED);
        assert_int_equal(left, 0);
    }
    read_text(&model, 0, 60, 60, 0, got);
    assert_memory_equal(got, first, sizeof got);
    toy_close(&model);
}

static void fusion_changes_no_bit(void **state) {
    (void)state;
    logits got[2];
    for (int unfused = 0; unfused < 2; unfused++) {
        toy model = open_toy((toy_options){.unfused = unfused});
        read_text(&model, 0, 30, 30, 0, got[unfused]);
        toy_close(&model);
    }
    assert_memory_equal(got[0], got[1], sizeof got[0]);
}

static void assert_keeps_what_matters(const an_logits *sparse, const float *full) {
    bool given[VOCABULARY] = {0}, also[VOCABULARY] = {0};
    for (size_t i = 0; i < sparse->count; i++) {
        assert_in_range(sparse->ids[i], i ? sparse->ids[i - 1] + 1 : 0, sparse->limit - 1);
        assert_memory_equal(&sparse->values[i], &full[sparse->ids[i]], sizeof(float));
        given[sparse->ids[i]] = true;
    }
    for (size_t i = 0; i < sparse->also_count; i++) {
        assert_true(given[sparse->also[i]]);
        also[sparse->also[i]] = true;
    }
    float best_left_out = -INFINITY;
    int32_t above = 0;
    for (int32_t id = 0; id < sparse->limit; id++)
        if (!given[id]) best_left_out = fmaxf(best_left_out, full[id]);
    for (int32_t id = 0; id < sparse->limit; id++) above += !also[id] && full[id] > best_left_out;
    assert_true(above >= sparse->keep);
}

static void the_two_stage_head_misses_nothing(void **state) {
    (void)state;
    for (int odd = 0; odd < 2; odd++) {
        toy model = open_toy((toy_options){.odd_weights = odd});
        size_t computed = 0, rounds = HEAD_ROUNDS;
        for (size_t position = 0; position < rounds; position++) {
            logits full;
            read_text(&model, position, position + 1, 1, 0, full);
            int32_t also[2] = {0, 3000};
            for (int32_t id = 0; id < 3000; id++)
                if (full[id] > full[also[0]]) also[0] = id;
            an_logits asked[] = {
                {1, VOCABULARY - (int32_t)position, position % 4 ? 1 : 8, also, position % 3, .allowed = NULL},
                {.limit = VOCABULARY, .keep = 1}};
            assert_int_equal(step(&model, position, 1, 1, asked, 1 + position % 2), ANNEAL_OK);
            assert_non_null(asked[0].ids);
            assert_keeps_what_matters(asked, full);
            computed += asked[0].count;
        }
        assert_true(computed < rounds * VOCABULARY / 2);
        toy_close(&model);
    }
}

static void a_bad_step_is_refused(void **state) {
    (void)state;
    toy model = open_toy((toy_options){0});
    an_error error;
    assert_int_equal(step(&model, CONTEXT - 1, 2, 0, NULL, 0), ANNEAL_INVALID);
    assert_int_equal(step(&model, 0, 2, 0, &(an_logits){.row = 2, .limit = 1}, 1), ANNEAL_INVALID);
    an_step stray = {.tokens = &(int32_t){VOCABULARY},
                     .spans = &(an_span){.pages = model.pages[0], .position = 0, .count = 1},
                     .span_count = 1};
    assert_int_equal(model.backend->step(model.exec, &stray, &error), ANNEAL_INVALID);
    assert_string_equal(error.message, "token 12001 is not in the vocabulary of 12001");
    toy_close(&model);
}

static void a_compile_is_refused_with_its_reason(void **state) {
    (void)state;
    toy model;
    an_error error;
    assert_int_equal(toy_open(&model, (toy_options){.options.memory_limit = 1000}, &error), ANNEAL_NO_MEMORY);
    assert_contains(error.message, "bytes of memory, and the limit is 1000");
    setenv("ANNEAL_KERNELS", "mmx", 1);
    assert_int_equal(toy_open(&model, (toy_options){0}, &error), ANNEAL_UNAVAILABLE);
    unsetenv("ANNEAL_KERNELS");
    assert_contains(error.message, "ANNEAL_KERNELS is \"mmx\"");

    an_program *program = an_program_new();
    an_builder b;
    an_exec *exec;
    an_builder_start(&b, program, "f");
    an_value *y = AN_EMIT(&b, AN_OP_SILU, {"x", an_input(&b, "x", AN_TENSOR(AN_FP16, 4))});
    assert_int_equal(an_builder_finish(&b, &y, 1, NULL), ANNEAL_OK);
    assert_int_equal(an_gate_compile(program->funcs, model.backend, &(an_compile_options){0}, &exec, &error),
                     ANNEAL_UNSUPPORTED);
    assert_contains(error.message, "function f is no language model");
    an_program_free(program);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_set_matches_the_reference),
        cmocka_unit_test(smaller_weights_stay_near_it),
        cmocka_unit_test(threads_chunks_and_neighbours_change_no_bit),
        cmocka_unit_test(rewinding_copying_and_cancelling_change_no_bit),
        cmocka_unit_test(a_step_stops_within_an_instruction),
        cmocka_unit_test(fusion_changes_no_bit),
        cmocka_unit_test(the_two_stage_head_misses_nothing),
        cmocka_unit_test(a_bad_step_is_refused),
        cmocka_unit_test(a_compile_is_refused_with_its_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
