#include "backend/toy.h"

#include <stdlib.h>
#include <string.h>

#include "backend/registry.h"
#include "ir/language.h"

enum { Q = HEADS * HEAD, KV = KV_HEADS * HEAD };
static const float EPSILON = 1e-5F, SCALE = 0.2F, BRANCH_SCALE = 0.7F, EMBEDDING_SCALE = 1.5F;

typedef struct toy_weights {
    uint16_t table[VOCABULARY * HIDDEN], gain[HIDDEN], head_gain[HEAD], bias[KV];
    uint16_t q[Q * HIDDEN], k[KV * HIDDEN], v[KV * HIDDEN], o[HIDDEN * Q];
    uint16_t gate[INNER * HIDDEN], up[INNER * HIDDEN], down[HIDDEN * INNER];
    float frequencies[HEAD / 2];
} weights;

int32_t toy_token(size_t position) { return (int32_t)((position * 2654435761U >> 7) % VOCABULARY); }

static uint16_t to_bf16(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return (uint16_t)(bits >> 16);
}

static double from_bf16(uint16_t high) {
    uint32_t bits = (uint32_t)high << 16;
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static void fill(weights *w, bool odd) {
    uint64_t state = 7;
    for (size_t i = 0; i < offsetof(weights, frequencies) / 2; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        uint32_t kind = odd ? (state >> 20) % 3000 : 9;
        uint16_t weight = to_bf16(((float)(state >> 40) * 0x1p-23F - 1) * (kind == 0 ? 20 : 0.15F));
        ((uint16_t *)w)[i] = kind == 1 ? 0 : kind == 2 ? 0x8003 : weight;
    }
    for (size_t i = 0; i < HIDDEN; i++) w->gain[i] = to_bf16(1 + (float)(i % 5) * 0.1F);
    for (size_t i = 0; i < HEAD; i++) w->head_gain[i] = to_bf16(1.5F - (float)(i % 3) * 0.2F);
    for (size_t i = 0; i < HEAD / 2; i++) w->frequencies[i] = powf(1000, -2.0F * (float)i / HEAD);
    if (!odd) return;
    /* Each of the first rows gets a twin far away: equal, or one bit apart. Two rows are all patches. */
    memcpy(w->table + 2000 * HIDDEN, w->table, sizeof(uint16_t[1500][HIDDEN]));
    for (size_t row = 2000; row < 3500; row += 2) w->table[row * HIDDEN + row % HIDDEN] ^= 1;
    memset(w->table + 1700 * HIDDEN, 0, sizeof(uint16_t[2][HIDDEN]));
}

typedef struct {
    an_builder b;
    const weights *w;
    bool unfused;
} graph;

static an_value *constant(graph *g, an_type type, const void *bytes) {
    return an_const(&g->b, NULL, type, (an_data){.bytes = bytes});
}

static an_value *reshape(graph *g, an_value *x, int64_t rank, int32_t second) {
    an_value *shape = an_literal(&g->b, AN_TENSOR(AN_INT32, rank), (int32_t[]){-1, second, HEAD});
    return AN_EMIT(&g->b, AN_OP_RESHAPE, {"x", x}, {"shape", shape});
}

/* When unfused: x + x * 0, where the zeros come from a matrix of zeros. */
static an_value *shown(graph *g, an_value *x) {
    static const uint16_t zeros[Q * Q];
    if (!g->unfused || !x) return x;
    int64_t width = an_type_elements(&x->type, 1);
    an_value *zero = AN_EMIT(&g->b, AN_OP_LINEAR, {"x", reshape(g, x, 2, (int32_t)width)},
                             {"weight", constant(g, AN_TENSOR(AN_BF16, width, width), zeros)});
    zero = reshape(g, zero, x->type.rank, (int32_t)x->type.dims[1]);
    return AN_EMIT(&g->b, AN_OP_ADD, {"x", x}, {"y", AN_EMIT(&g->b, AN_OP_MUL, {"x", x}, {"y", zero})});
}

static an_value *linear(graph *g, an_value *x, const uint16_t *w, int64_t outputs, int64_t inputs,
                        const uint16_t *bias) {
    return shown(g,
                 AN_EMIT(&g->b, AN_OP_LINEAR, {"x", x}, {"weight", constant(g, AN_TENSOR(AN_BF16, outputs, inputs), w)},
                         {"bias", bias ? constant(g, AN_TENSOR(AN_BF16, outputs), bias) : NULL}));
}

static an_value *norm(graph *g, an_value *x, const uint16_t *gain, int64_t width) {
    return shown(g, AN_EMIT(&g->b, AN_OP_RMS_NORM, {"x", x}, {"gamma", constant(g, AN_TENSOR(AN_BF16, width), gain)},
                            {"epsilon", an_float(&g->b, EPSILON)}));
}

static an_value *turned(graph *g, an_value *x, int32_t heads, an_value *positions) {
    x = norm(g, reshape(g, x, 3, heads), g->w->head_gain, HEAD);
    return shown(g, AN_EMIT(&g->b, AN_OP_ROPE, {"x", x}, {"positions", positions}, {"scale", an_float(&g->b, 1.1F)},
                            {"frequencies", constant(g, AN_TENSOR(AN_FP32, HEAD / 2), g->w->frequencies)}));
}

static an_code build(graph *g, an_program *program, an_error *error) {
    an_builder *b = &g->b;
    const weights *w = g->w;
    an_builder_start(b, program, "toy");
    an_language_inputs inputs = an_language_begin(b);
    an_value *table = constant(g, AN_TENSOR(AN_BF16, VOCABULARY, HIDDEN), w->table);
    an_value *x = AN_EMIT(b, AN_OP_GATHER, {"x", table}, {"indices", inputs.tokens});
    x = AN_EMIT(b, AN_OP_CAST, {"x", x}, {"dtype", an_string(b, "fp32")});
    x = AN_BINARY(b, MUL, x, an_float(b, EMBEDDING_SCALE)); /* which has no instruction of its own */
    an_value *n = norm(g, x, w->gain, HIDDEN);
    an_value *q = turned(g, linear(g, n, w->q, Q, HIDDEN, NULL), HEADS, inputs.positions);
    an_value *k = turned(g, linear(g, n, w->k, KV, HIDDEN, NULL), KV_HEADS, inputs.positions);
    an_value *v = reshape(g, linear(g, n, w->v, KV, HIDDEN, w->bias), 3, KV_HEADS);
    an_value *cache = an_language_kv_cache(b, "cache", KV_HEADS, HEAD, 0);
    an_value *a = an_language_attention(b, &inputs, (an_attention_args){q, k, v, cache, SCALE});
    x = AN_EMIT(b, AN_OP_ADD, {"x", x}, {"y", linear(g, reshape(g, a, 2, Q), w->o, HIDDEN, Q, NULL)});
    n = norm(g, x, w->gain, HIDDEN);
    an_value *gate = shown(g, AN_EMIT(b, AN_OP_SILU, {"x", linear(g, n, w->gate, INNER, HIDDEN, NULL)}));
    an_value *inner = AN_EMIT(b, AN_OP_MUL, {"x", gate}, {"y", linear(g, n, w->up, INNER, HIDDEN, NULL)});
    an_value *branch = linear(g, inner, w->down, HIDDEN, INNER, NULL);
    x = AN_BINARY(b, ADD, AN_BINARY(b, MUL, branch, an_float(b, BRANCH_SCALE)), x);
    n = norm(g, AN_EMIT(b, AN_OP_GATHER, {"x", x}, {"indices", inputs.rows}), w->gain, HIDDEN);
    an_value *logits = an_language_output(b, AN_LOGITS, AN_EMIT(b, AN_OP_LINEAR, {"x", n}, {"weight", table}));
    return an_builder_finish(b, &logits, 1, error);
}

an_code toy_open(toy *model, toy_options options, an_error *error) {
    *model = (toy){.weights = malloc(sizeof(weights))};
    an_program *program = an_program_new();
    if (!model->weights || !program) abort();
    fill(model->weights, options.odd_weights);
    options.options.max_tokens = options.options.max_context = CONTEXT;
    options.options.max_rows = 16;
    graph g = {.w = model->weights, .unfused = options.unfused};
    an_code code = build(&g, program, error);
    if (code == ANNEAL_OK) code = an_backend_find("cpu", &model->backend, error);
    if (code == ANNEAL_OK)
        code = an_gate_compile(program->funcs, model->backend, &options.options, &model->exec, error);
    an_program_free(program);
    for (size_t i = 0; code == ANNEAL_OK && i < 2 * PAGES; i++)
        code = model->backend->page_new(model->exec, AN_STATE_PAGED, &model->pages[i / PAGES][i % PAGES], error);
    if (code != ANNEAL_OK) toy_close(model);
    return code;
}

void toy_close(toy *model) {
    for (size_t i = 0; model->exec && i < 2 * PAGES; i++)
        model->backend->page_free(model->exec, AN_STATE_PAGED, model->pages[i / PAGES][i % PAGES]);
    if (model->exec) model->backend->destroy(model->exec);
    free(model->weights);
}

/* ---- The reference ---- */

static void add_product(double *out, const uint16_t *w, const double *x, size_t outputs, size_t inputs) {
    for (size_t n = 0; n < outputs; n++)
        for (size_t k = 0; k < inputs; k++) out[n] += from_bf16(w[n * inputs + k]) * x[k];
}

static void normalise(double *out, const double *x, const uint16_t *gain, size_t width) {
    double squares = 0;
    for (size_t i = 0; i < width; i++) squares += x[i] * x[i];
    for (size_t i = 0; i < width; i++) out[i] = x[i] / sqrt(squares / (double)width + EPSILON) * from_bf16(gain[i]);
}

static void rotate(const weights *w, double *heads, size_t count, size_t position) {
    for (double *x = heads; x < heads + count * HEAD; x += HEAD) {
        normalise(x, x, w->head_gain, HEAD);
        for (size_t i = 0; i < HEAD / 2; i++) {
            double angle = (double)position * w->frequencies[i], a = x[i] * 1.1, b = x[HEAD / 2 + i] * 1.1;
            x[i] = a * cos(angle) - b * sin(angle);
            x[HEAD / 2 + i] = b * cos(angle) + a * sin(angle);
        }
    }
}

static void embed(const weights *w, size_t position, double *x, double *normed) {
    for (size_t i = 0; i < HIDDEN; i++)
        x[i] = EMBEDDING_SCALE * from_bf16(w->table[(size_t)toy_token(position) * HIDDEN + i]);
    normalise(normed, x, w->gain, HIDDEN);
}

static void attend(const weights *w, const double *q, size_t last, double *out) {
    double totals[HEADS] = {0}, x[HIDDEN], n[HIDDEN];
    for (size_t position = 0; position <= last; position++) {
        double k[KV] = {0}, v[KV];
        for (size_t i = 0; i < KV; i++) v[i] = from_bf16(w->bias[i]);
        embed(w, position, x, n);
        add_product(k, w->k, n, KV, HIDDEN);
        add_product(v, w->v, n, KV, HIDDEN);
        rotate(w, k, KV_HEADS, position);
        for (size_t h = 0; h < HEADS; h++) {
            size_t shared = h / (HEADS / KV_HEADS) * HEAD;
            double score = 0;
            for (size_t i = 0; i < HEAD; i++) score += q[h * HEAD + i] * k[shared + i] * SCALE;
            totals[h] += exp(score);
            for (size_t i = 0; i < HEAD; i++) out[h * HEAD + i] += exp(score) * v[shared + i];
        }
    }
    for (size_t i = 0; i < Q; i++) out[i] /= totals[i / HEAD];
}

void toy_reference(const toy *model, size_t position, double logits[VOCABULARY]) {
    const weights *w = model->weights;
    double x[HIDDEN], n[HIDDEN], q[Q] = {0}, mixed[Q] = {0}, gate[INNER] = {0}, up[INNER] = {0};
    embed(w, position, x, n);
    add_product(q, w->q, n, Q, HIDDEN);
    rotate(w, q, HEADS, position);
    attend(w, q, position, mixed);
    add_product(x, w->o, mixed, HIDDEN, Q);
    normalise(n, x, w->gain, HIDDEN);
    add_product(gate, w->gate, n, INNER, HIDDEN);
    add_product(up, w->up, n, INNER, HIDDEN);
    for (size_t i = 0; i < INNER; i++) up[i] *= BRANCH_SCALE * gate[i] / (1 + exp(-gate[i]));
    add_product(x, w->down, up, HIDDEN, INNER);
    normalise(n, x, w->gain, HIDDEN);
    memset(logits, 0, VOCABULARY * sizeof *logits);
    add_product(logits, w->table, n, VOCABULARY, HIDDEN);
}
