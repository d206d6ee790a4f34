/* config.h: a network as its settings describe it, layer by layer, and the family whose code does the describing. */
#pragma once

#include "ir/ir.h"
#include "model/rope.h"

typedef struct {
    int32_t heads, kv_heads, head_size;
    const an_rope *rope; /* NULL if queries and keys are not rotated */
    float scale;         /* of the scores */
    int32_t window;      /* a token sees this many, itself included; 0 for all before it */
    bool qkv_bias, output_bias;
    bool head_norms; /* each head of the queries and keys is normalised before it is rotated */
} an_attention_config;

typedef struct {
    int32_t width;
    bool bias;
} an_mlp_config;

typedef struct {
    an_attention_config attention;
    an_mlp_config mlp;
} an_layer_config;

typedef struct an_family an_family;

/* It points into itself, so it is never copied. */
typedef struct {
    const an_family *family; /* NULL if it is not supported */
    const char *model_type;  /* the one of the family's that the settings name */
    bool usable;             /* all that decides shapes was read, so tensors can be checked against it */
    int32_t vocabulary, hidden, max_context;
    float epsilon;
    bool tied;
    an_rope rope; /* what the layers point to, unless the family has more than one */
    an_layer_config *layers;
    int32_t layer_count;
    void *own; /* the family's further settings: `own_size` bytes, which start as zeros */
} an_config;

typedef struct an_network an_network;

typedef struct {
    const char *model_type;
    const char *class_name; /* as under "architectures" */
} an_family_name;

/* An architecture. Each is defined by one file of arch/, and has one row in arch/families.c. */
struct an_family {
    an_family_name names[4]; /* unused ones are NULL */
    bool chatml;             /* the vocabulary is Qwen's, with its markers */
    bool tied_by_default;    /* for settings without tie_word_embeddings */
    size_t own_size;
    /* Fills in `config` with the help of describe.h, and refuses by name each setting that would be computed wrongly.
     * It clears `usable` if one of those decides which tensors there are. */
    void (*describe)(const an_fields *settings, an_config *config);
    /* Adds the operations with the help of blocks.h, and gives the output. It runs only if the config is usable. */
    an_value *(*build)(an_network *net);
};

/* Finds the family that `top` names, and has it describe the network from `settings`. */
void an_config_read(const an_fields *top, const an_fields *settings, an_config *out);
void an_config_free(an_config *config);
