#include "model/embedding.h"

static const char EMBEDDING[] = AN_EMBEDDING_MODULE ".weight", HEAD[] = AN_HEAD_MODULE ".weight";

/* Whether a model that is said to be tied has a stored head of its own after all. */
static bool head_differs(const an_weights *weights) {
    const an_model_source *source = weights->source;
    an_problems *problems = weights->reader.problems;
    ptrdiff_t head = source->format->find(source, HEAD);
    if (head < 0 || !an_weights_has(weights, EMBEDDING)) return false;
    if (source->format->look_equal(source, problems, EMBEDDING, HEAD)) return false;
    an_problems_add(problems, ANNEAL_OK, source->format->entry(source, (size_t)head).file,
                    "%s differs from %s, expected equal because tie_word_embeddings is true; the stored head is used",
                    AN_HEAD_MODULE, AN_EMBEDDING_MODULE);
    return true;
}

an_embedding_tables an_embedding_read(an_weights *weights, an_type shape, bool tied) {
    an_embedding_tables tables;
    if (!tied || head_differs(weights)) {
        tables.input = an_weights_get(weights, EMBEDDING, shape);
        tables.head = an_weights_get(weights, HEAD, shape);
        return tables;
    }
    /* Of two names for one tensor, a writer may have kept either. */
    bool only_head = !an_weights_has(weights, EMBEDDING) && an_weights_has(weights, HEAD);
    tables.input = an_weights_get(weights, only_head ? HEAD : EMBEDDING, shape);
    tables.head = tables.input;
    an_weights_skip(weights, HEAD);
    return tables;
}
