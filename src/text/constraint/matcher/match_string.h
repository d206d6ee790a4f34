/* match_string.h: the inside of a string or a key. Part of a character, in UTF-8 or in an escape, stands for a range of
 * characters, and is taken only if one of those would be. */
#pragma once

#include "text/constraint/matcher/matcher_internal.h"

/* As an_json_step, in a string's phases. */
bool an_json_step_string(an_json_state *state, uint8_t byte, an_trail *trail);

/* What the state makes of text that needs no escapes. */
typedef struct {
    uint32_t room; /* any such text of up to this many characters is taken */
    bool more;     /* and some other text may be */
    /* If `shape` is set, states that agree on these take the same texts of up to the length asked about. */
    const an_schema_shape *shape;
    uint32_t state, length; /* the halves of a hash of each reading's state and length */
} an_json_outlook;

an_json_outlook an_json_look_ahead(const an_json_state *state, uint32_t longest);
