/* markers.h: the tokens that begin and end turns and replies. Four files name them, and all must agree with the
 * tokenizer. */
#pragma once

#include "model/config.h"
#include "model/folder.h"
#include "model/template.h"

/* A file that is absent has no object. */
typedef struct {
    an_fields config, generation, tokenizer, special_tokens;
} an_folder_settings;

/* bos_token, eos_token and their kin, as a template sees them. NULL if memory ran out, which is recorded. */
json_t *an_folder_marker_variables(const an_folder_settings *settings);
/* Checks the markers against the folder's tokenizer, and fills in its end tokens. `family` may be NULL. */
void an_folder_read_markers(const an_folder_settings *settings, const an_family *family, const an_template_text *chat,
                            an_folder *folder);
