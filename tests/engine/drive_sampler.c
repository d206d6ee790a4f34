/* drive_sampler.c: reads a JSON list of cases, and for each prints the ids drawn from dense and from sparse logits. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/generate/sampler.h"

enum { MOST_IDS = 4096 };

static double field(const json_t *object, const char *key) { return json_number_value(json_object_get(object, key)); }

static void note(an_sampler *sampler, const json_t *ids, an_sampler_origin place) {
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (an_sampler_note(sampler, &(int32_t){(int32_t)json_integer_value(json_array_get(ids, i))}, 1, place, NULL))
            abort();
}

static void prepare(const json_t *test, int32_t vocabulary, an_sampler *sampler) {
    an_sampler_settings settings = {.temperature = (float)field(test, "temperature"),
                                    .top_k = (int32_t)field(test, "top_k"),
                                    .top_p = (float)field(test, "top_p"),
                                    .min_p = (float)field(test, "min_p"),
                                    .repetition_penalty = (float)field(test, "repetition_penalty"),
                                    .presence_penalty = (float)field(test, "presence_penalty"),
                                    .frequency_penalty = (float)field(test, "frequency_penalty"),
                                    .logprobs = -1};
    static anneal_logit_bias biases[MOST_IDS];
    const json_t *pairs = json_object_get(test, "bias");
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i), *bias = json_array_get(pair, 1);
        biases[i].id = (int32_t)json_integer_value(json_array_get(pair, 0));
        biases[i].bias = json_is_null(bias) ? -INFINITY : (float)json_number_value(bias);
    }
    if (an_sampler_init(sampler, &settings, vocabulary, biases, json_array_size(pairs), NULL)) abort();
    note(sampler, json_object_get(test, "prompt"), AN_SAMPLER_PROMPT);
    note(sampler, json_object_get(test, "answer"), AN_SAMPLER_ANSWER);
    note(sampler, json_object_get(test, "draft"), AN_SAMPLER_DRAFT);
}

static bool is_also(const an_logits *ask, int32_t id) {
    for (size_t i = 0; i < ask->also_count; i++)
        if (ask->also[i] == id) return true;
    return false;
}

/* The least that backend.h lets a backend give. */
static an_logits least_answer(an_logits ask, const float *all) {
    static int32_t ids[MOST_IDS];
    static float values[MOST_IDS];
    static bool also[MOST_IDS];
    for (int32_t id = 0; id < ask.limit; id++) also[id] = is_also(&ask, id);
    for (int32_t id = 0; id < ask.limit; id++) {
        int32_t larger = 0;
        for (int32_t other = 0; other < ask.limit && larger < ask.keep; other++)
            larger += !also[other] && all[other] > all[id];
        if (ask.keep && !also[id] && larger >= ask.keep) continue;
        ids[ask.count] = id;
        values[ask.count++] = all[id];
    }
    ask.ids = ids;
    ask.values = values;
    return ask;
}

/* Half of the draws vary the seed, and half the position. */
static json_t *draw(an_sampler *sampler, const an_logits *logits, int32_t count) {
    static an_sampler_candidate scratch[MOST_IDS];
    json_t *tokens = json_array();
    for (int32_t i = 0; i < count; i++) {
        int32_t token;
        sampler->settings.seed = i % 2 ? i : 0;
        if (an_sampler_choose(sampler, logits, NULL, i % 2 ? 0 : i, scratch, &token, NULL)) abort();
        json_array_append_new(tokens, json_integer(token));
    }
    return tokens;
}

static json_t *run(const json_t *test) {
    static float values[MOST_IDS];
    const json_t *given = json_object_get(test, "logits");
    an_logits dense = {.count = json_array_size(given), .values = values};
    for (size_t i = 0; i < dense.count; i++) values[i] = (float)json_number_value(json_array_get(given, i));
    an_sampler sampler;
    prepare(test, (int32_t)dense.count, &sampler);
    an_logits sparse = least_answer(an_sampler_ask(&sampler, 0, NULL), values);
    int32_t draws = (int32_t)field(test, "draws");
    json_t *answer = json_pack("{so so sI}", "dense", draw(&sampler, &dense, draws), "sparse",
                               draw(&sampler, &sparse, draws), "sparse_count", (json_int_t)sparse.count);
    an_sampler_free(&sampler);

    anneal_logprob logprobs[1 + AN_MAX_ALTERNATIVES];
    an_sampler_logprobs(&dense, 0, AN_MAX_ALTERNATIVES, logprobs);
    json_t *list = json_array();
    for (size_t i = 0; i < AN_COUNT(logprobs); i++)
        json_array_append_new(list, json_pack("[if]", logprobs[i].id, (double)logprobs[i].logprob));
    json_object_set_new(answer, "logprobs", list);
    return answer;
}

int main(void) {
    json_t *tests = json_loadf(stdin, 0, NULL), *answers = json_array();
    for (size_t i = 0; i < json_array_size(tests); i++) json_array_append_new(answers, run(json_array_get(tests, i)));
    json_dumpf(answers, stdout, 0);
    json_decref(answers);
    json_decref(tests);
    return 0;
}
