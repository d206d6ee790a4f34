/* load.h: reads a tokenizer.json. */
#pragma once

#include "text/tokenizer/tokenizer_internal.h"

/* Fills a zeroed tokenizer, and adds whatever is wrong to `problems`. After an error it can only be freed. */
void an_tokenizer_read_file(an_tokenizer *tokenizer, const char *path, an_problems *problems);
