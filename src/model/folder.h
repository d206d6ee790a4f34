/* folder.h: a model folder, read and validated: its network, tokenizer, template and sampling settings. */
#pragma once

#include "ir/ir.h"
#include "model/config.h"
#include "model/sampling.h"
#include "text/chat/chat.h"
#include "text/tokenizer/tokenizer.h"

typedef struct {
    char architecture[64]; /* model_type */
    uint64_t parameters, weight_bytes;
    int32_t max_context; /* the most positions that the model was made for */
    bool quantized;      /* some weights are stored as integers */
    an_tokenizer *tokenizer;
    an_chat_template *chat; /* NULL for a model with no template */
    int32_t *end_tokens;
    size_t end_token_count;
    an_sampling_defaults sampling;
    struct an_checkpoint *checkpoint; /* the settings and the open weight files */
} an_folder;

/* Reads everything but the weights' values, and adds all that is wrong to `problems`. With `text_only` the weight files
 * need not exist. The result may be partly filled, and is usable only if no error was added; it is NULL only if memory
 * ran out, which is recorded too. */
an_folder *an_folder_open(const char *path, bool text_only, an_problems *problems);
void an_folder_free(an_folder *folder);

/* The network as its settings describe it. It lasts as long as the folder. */
const an_config *an_folder_config(const an_folder *folder);
/* A program whose first function is the model, as ir/language.h describes it. It refers to the folder's open files. */
an_code an_folder_build(const an_folder *folder, an_program **out, an_error *error);
/* Fails if a file that it read has been rewritten since. One that was replaced or deleted is still whole. */
an_code an_folder_check_unchanged(const an_folder *folder, an_error *error);
/* Closes the weight files, once the program has been compiled and freed. */
void an_folder_close_weights(an_folder *folder);
