/* rope.c: the frequencies are rounded to float at the steps where transformers rounds them. A last-bit difference is
 * multiplied by the position, so it matters far into a long context. */
#include "model/rope.h"

#include "base/assert.h"

#define TWO_PI 6.283185307179586

/* The inverse of a pair's unscaled frequency. */
static float inverse_frequency(double theta, int32_t pair, int32_t head_size) {
    return (float)pow(theta, (float)(2 * pair) / (float)head_size);
}

/* Versions of transformers keep a setting in one of three places, and folders edited by hand mix them. */
typedef struct {
    const an_fields *scaling, *config, *parameters;
} places;

/* The first place that has the setting. One that is absent is blamed on the config itself. */
static const an_fields *holder(const places *in, const char *key) {
    if (an_field(in->scaling, key)) return in->scaling;
    if (!an_field(in->config, key) && an_field(in->parameters, key)) return in->parameters;
    return in->config;
}

static double trained_length(const an_fields *config, const an_fields *scaling, int32_t positions) {
    const char *key = "original_max_position_embeddings";
    return an_field_int(an_field(config, key) ? config : scaling, key, 1, AN_MAX_POSITIONS, positions);
}

/* Low frequencies are divided by the factor, high ones are kept, and those between are blended. */
static void scale_llama3(const an_fields *scaling, double trained, int32_t head_size, an_rope *rope) {
    float factor = (float)an_field_number(scaling, "factor", 1, 1e6, AN_REQUIRED);
    double low = an_field_number(scaling, "low_freq_factor", 1e-6, 1e6, AN_REQUIRED);
    double high = an_field_number(scaling, "high_freq_factor", 1e-6, 1e6, AN_REQUIRED);
    if (high > 0 && high <= low)
        an_field_wrong(scaling, ANNEAL_INVALID, "high_freq_factor", "more than low_freq_factor, %g", low);
    if (factor == 0 || low == 0 || high <= low) return;
    for (int32_t i = 0; i < head_size / 2; i++) {
        float frequency = rope->frequencies[i];
        float wavelength = (float)TWO_PI / frequency;
        float kept = ((float)trained / wavelength - (float)low) / (float)(high - low);
        kept = fminf(fmaxf(kept, 0), 1);
        rope->frequencies[i] = (1 - kept) * frequency / factor + kept * frequency;
    }
}

static double yarn_magnitude(double factor, double weight) { return 0.1 * weight * log(factor) + 1; }

static float yarn_scale(const an_fields *scaling, double factor) {
    double above = an_field_number(scaling, "mscale", 0, 100, 0);
    double below = an_field_number(scaling, "mscale_all_dim", 0, 100, 0);
    bool ratio = above > 0 && below > 0;
    double usual = ratio ? yarn_magnitude(factor, above) / yarn_magnitude(factor, below) : yarn_magnitude(factor, 1);
    return (float)an_field_number(scaling, "attention_factor", 1e-3, 100, usual);
}

/* The same idea as llama3's, but the blend is linear in the pair's index, and attention is sharpened to match. */
static void scale_yarn(const an_fields *scaling, double trained, double theta, int32_t head_size, an_rope *rope) {
    double factor = an_field_number(scaling, "factor", 1, 1e6, rope->positions / trained);
    double fast = an_field_number(scaling, "beta_fast", 1e-6, 1e6, 32);
    double slow = an_field_number(scaling, "beta_slow", 1e-6, 1e6, 1);
    bool rounded = an_field_bool(scaling, "truncate", true);
    rope->scale = yarn_scale(scaling, fmax(factor, 1));
    if (factor == 0 || fast == 0 || slow == 0) return;
    /* The pairs that turn `fast` and `slow` times over the trained length. */
    double first = head_size * log(trained / (fast * TWO_PI)) / (2 * log(theta));
    double last = head_size * log(trained / (slow * TWO_PI)) / (2 * log(theta));
    first = fmax(rounded ? floor(first) : first, 0);
    last = fmin(rounded ? ceil(last) : last, head_size - 1);
    if (first == last) last += 0.001; /* as transformers does, to avoid dividing by zero */
    for (int32_t i = 0; i < head_size / 2; i++) {
        float kept = 1 - fminf(fmaxf(((float)i - (float)first) / (float)(last - first), 0), 1);
        float slowed = 1 / ((float)factor * inverse_frequency(theta, i, head_size));
        rope->frequencies[i] = slowed * (1 - kept) + rope->frequencies[i] * kept;
    }
    /* People add yarn by hand and leave max_position_embeddings as it was. */
    rope->positions = (int32_t)fmin(fmax(rope->positions, factor * trained), AN_MAX_POSITIONS);
}

void an_rope_read(const an_fields *config, int32_t head_size, an_rope *out) {
    AN_ASSERT(head_size >= 0 && head_size % 2 == 0 && head_size <= AN_MAX_ROPE_WIDTH);
    an_fields older = an_field_object(config, "rope_scaling");
    an_fields newer = an_field_object(config, "rope_parameters");
    const an_fields *scaling = json_object_size(older.object) ? &older : &newer;
    places in = {.scaling = scaling, .config = config, .parameters = &newer};

    const an_fields *partial = holder(&in, "partial_rotary_factor");
    if (an_field(partial, "partial_rotary_factor") && !an_json_is_int(an_field(partial, "partial_rotary_factor"), 1, 1))
        an_field_wrong(partial, ANNEAL_UNSUPPORTED, "partial_rotary_factor", "1: partial rotation is not supported");
    if (an_field(scaling, "full_attention"))
        an_field_wrong(scaling, ANNEAL_UNSUPPORTED, "full_attention", "the same settings for every layer");

    double theta = an_field_number(holder(&in, "rope_theta"), "rope_theta", 2, 1e30, AN_REQUIRED);
    out->positions = an_field_int(config, "max_position_embeddings", 1, AN_MAX_POSITIONS, AN_REQUIRED);
    out->scale = 1;
    out->pairs = head_size / 2;
    int32_t usable_size = theta > 0 ? head_size : 0;
    for (int32_t i = 0; i < usable_size / 2; i++) out->frequencies[i] = 1 / inverse_frequency(theta, i, head_size);

    const char *kind_key = !an_field(scaling, "rope_type") && an_field(scaling, "type") ? "type" : "rope_type";
    const json_t *kind = an_field(scaling, kind_key);
    if (an_json_is_text(kind, "default") || (!kind && !an_field(scaling, "factor"))) return;
    double trained = fmax(trained_length(config, scaling, out->positions), 1);
    if (an_json_is_text(kind, "llama3"))
        scale_llama3(scaling, trained, usable_size, out);
    else if (an_json_is_text(kind, "yarn"))
        scale_yarn(scaling, trained, theta, usable_size, out);
    else
        an_field_wrong(scaling, ANNEAL_UNSUPPORTED, kind_key, "\"default\", \"llama3\" or \"yarn\"");
}
