#include "text/constraint/schema/words.h"

#include <stdlib.h>
#include <utf8proc.h>

an_schema_word an_schema_word_of(an_schemas *c, const char *text, size_t length) {
    uint32_t *points = an_schema_alloc(c, &c->arena, length, sizeof *points);
    an_schema_word word = {.points = points};
    if (!points) return word;
    for (size_t at = 0; at < length; word.length++)
        at += (size_t)utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(length - at),
                                       (int32_t *)&points[word.length]);
    return word;
}

int an_schema_compare_words(const void *a, const void *b) {
    const an_schema_word *first = a, *second = b;
    for (uint32_t i = 0; i < first->length && i < second->length; i++)
        if (first->points[i] != second->points[i]) return first->points[i] < second->points[i] ? -1 : 1;
    return (first->length > second->length) - (first->length < second->length);
}

const an_schema_word *an_schema_find_word(const an_schema_shape *shape, const an_schema_word *word) {
    return bsearch(word, shape->words, shape->word_count, sizeof *word, an_schema_compare_words);
}
