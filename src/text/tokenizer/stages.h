/* stages.h: the small members of tokenizer.json: the model's type and options, and the stages around it. Whatever
 * would change the ids and is not implemented is refused. */
#pragma once

#include "text/tokenizer/tokenizer_internal.h"

/* False if the tokens are not byte-level BPE's. */
bool an_tokenizer_read_stages(an_tokenizer_file *file);
