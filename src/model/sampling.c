#include "model/sampling.h"

/* Settings that change transformers' output and that anneal lacks, each with the number that does nothing. */
static const struct {
    const char *key;
    int32_t neutral;
} not_applied[] = {
    {"num_beams", 1},
    {"typical_p", 1},
    {"no_repeat_ngram_size", 0},
    {"min_length", 0},
    {"min_new_tokens", 0},
    {"epsilon_cutoff", 0},
    {"eta_cutoff", 0},
    {"penalty_alpha", 0},
    {"bad_words_ids", 0},
    {"suppress_tokens", 0},
    {"begin_suppress_tokens", 0},
    {"sequence_bias", 0},
    {"stop_strings", 0},
};

static void warn_not_applied(const an_fields *generation) {
    for (size_t i = 0; i < AN_COUNT(not_applied); i++) {
        const json_t *value = an_field(generation, not_applied[i].key);
        bool empty = json_is_array(value) && json_array_size(value) == 0;
        if (value && !empty && !an_json_is_int(value, not_applied[i].neutral, not_applied[i].neutral))
            an_field_wrong(generation, ANNEAL_OK, not_applied[i].key, "none: anneal does not apply this setting");
    }
}

an_sampling_defaults an_sampling_defaults_read(const an_fields *generation) {
    an_sampling_defaults out;
    out.temperature = (float)an_field_number(generation, "temperature", 0, 100, 1);
    if (!an_field_bool(generation, "do_sample", false)) out.temperature = 0;
    out.top_k = an_field_int(generation, "top_k", -1, INT32_MAX, 0);
    if (out.top_k < 0) out.top_k = 0; /* vLLM's spelling of "off" */
    out.top_p = (float)an_field_number(generation, "top_p", 0, 1, 1);
    out.min_p = (float)an_field_number(generation, "min_p", 0, 1, 0);
    out.repetition_penalty = (float)an_field_number(generation, "repetition_penalty", 0.01, 100, 1);
    out.presence_penalty = (float)an_field_number(generation, "presence_penalty", -2, 2, 0);
    out.frequency_penalty = (float)an_field_number(generation, "frequency_penalty", -2, 2, 0);
    warn_not_applied(generation);
    return out;
}
