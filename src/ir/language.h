/* language.h: what makes a function a language model.
 *
 *     tokens     int32 [T]   the step's tokens
 *     positions  int32 [T]   each one's place in its sequence
 *     rows       int32 [R]   which of the T need outputs
 *     states                 what a sequence keeps between steps, each with its kind (ir/type.h)
 *
 * Outputs have names, and a row for each of the R. The one named "logits", fp32 [R, V], is what the engine samples.
 * The function describes one sequence. A backend may run several in one step, each with states of its own. */
#pragma once

#include "ir/builder.h"

#define AN_LOGITS "logits"

typedef struct {
    an_value *tokens, *positions, *rows;
} an_language_inputs;

/* ---- Building one ---- */

/* Adds the three inputs. */
an_language_inputs an_language_begin(an_builder *builder);
/* Adds a KV cache as an input: fp16 [S, 2, kv_heads, head_size], indexed by position. With a `window` of 0 it is paged,
 * and keeps every position. Otherwise a token sees itself and the `window` - 1 before it. */
an_value *an_language_kv_cache(an_builder *builder, const char *name, int32_t kv_heads, int32_t head_size,
                               int32_t window);

typedef struct {
    an_value *query;       /* [T, heads, size] */
    an_value *key, *value; /* [T, kv_heads, size] */
    an_value *cache;
    float scale; /* of the scores */
} an_attention_args;

/* Writes key and value to the cache, and gives causal attention over it, as [T, heads, size]. */
an_value *an_language_attention(an_builder *builder, const an_language_inputs *inputs, an_attention_args args);
/* Names a value that will be an output, and gives it back. `value` may be NULL, after a failure. */
an_value *an_language_output(an_builder *builder, const char *name, an_value *value);

/* ---- Reading one ---- */

/* Fails if the function lacks one of the inputs, or has an output without a row for each of the R. */
an_code an_language_check(const an_func *func, an_error *error);
/* Of a function that has passed that check. */
an_language_inputs an_language_inputs_of(const an_func *func);
/* NULL if no output has that name. */
an_value *an_language_output_of(const an_func *func, const char *name);
