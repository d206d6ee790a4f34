/* describe.h: the settings that architectures have in common, from which each one describes its network.
 *
 * A wrong setting adds a problem and reads as zero, as in fields.h. If it decides a tensor's shape, `usable` is cleared
 * too. */
#pragma once

#include "model/config.h"

enum { AN_MAX_WIDTH = 1 << 18 };

/* ---- Pieces ---- */

/* A size of at most `most`, and a flag, on which tensors depend. `fallback` may be AN_REQUIRED for the size. */
int32_t an_describe_size(const an_fields *settings, an_config *config, const char *key, int32_t most, int32_t fallback);
bool an_describe_flag(const an_fields *settings, an_config *config, const char *key, bool fallback);

/* The vocabulary, the hidden size and the tying of the head. It makes the layers, as zeros. */
void an_describe_outline(const an_fields *settings, an_config *config);
/* The heads, their size and attention_bias. Scores are divided by the root of the size, and nothing is rotated. */
an_attention_config an_describe_attention(const an_fields *settings, an_config *config);
/* The list under `key`, which has an item for each layer. NULL if it is absent, or after a problem. */
const json_t *an_describe_layer_list(const an_fields *settings, const an_config *config, const char *key);
/* Refuses any layer that layer_types gives another type than "full_attention". Gives false if there is no such list. */
bool an_describe_check_layer_types(const an_fields *settings);
/* Also refuses the windows that use_sliding_window and max_window_layers ask for without the list. */
void an_describe_check_no_windows(const an_fields *settings, const an_config *config);

/* ---- All together ---- */

/* Llama's settings: the outline, RMS norms, and in each layer the same causal attention with RoPE and the same SwiGLU.
 * The family then changes the layers where it differs, and checks their types. */
void an_describe_dense(const an_fields *settings, an_config *config);
