/* vocabulary.h: reads and checks the vocabulary, the added tokens and the merges of a tokenizer.json. */
#pragma once

#include "text/tokenizer/tokenizer_internal.h"

void an_tokenizer_read_vocabulary(an_tokenizer_file *file);
