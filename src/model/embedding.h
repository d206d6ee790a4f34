/* embedding.h: the token embedding and the output head, which may be one table. */
#pragma once

#include "model/weights.h"

/* They are the same value if they are tied, and NULL after a problem. */
typedef struct {
    an_value *input, *head;
} an_embedding_tables;

/* `shape` is [vocabulary, hidden]. A stored head that differs is used even if the settings say `tied`. */
an_embedding_tables an_embedding_read(an_weights *weights, an_type shape, bool tied);
