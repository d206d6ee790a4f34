/* decoder.h: the network that Llama, Qwen2 and Qwen3 share. */
#pragma once

#include "model/weights.h"

/* Adds the inputs and operations of a language model, as backend.h describes it, and gives its logits. */
an_value *an_decoder_build(an_weights *weights);
