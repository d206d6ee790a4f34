/* template.h: finds a folder's chat template, wherever it was saved. */
#pragma once

#include "model/fields.h"
#include "model/source/directory.h"

typedef struct {
    an_buffer text;   /* the caller frees it */
    const char *file; /* NULL if the folder has no template that could be read */
} an_template_text;

an_template_text an_template_find(const an_model_dir *source, const an_fields *tokenizer_config);
