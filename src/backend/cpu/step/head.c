#include "backend/cpu/step/head.h"

#include <string.h>

#include "backend/cpu/step/matmul.h"
#include "base/bits.h"

enum { MOST_KEPT = 256, SPARE_PANELS = 3 };
enum { SKIPPED, QUEUED, DONE };

typedef struct {
    an_exec *exec;
    const an_product *product;
    size_t rows, panels; /* only panels that hold an id below some row's limit */
} head_job;

static float *logits_of(const head_job *job, size_t row) { return job->exec->logits + row * job->panels * AN_PANEL; }
static float *ceilings_of(const head_job *job, size_t row) { return job->exec->ceilings + row * job->panels; }

_Static_assert(AN_PANEL == 32, "a panel is one word of a set");

static bool is_wanted(const head_job *job, size_t row, size_t panel) {
    const an_logits *asked = &job->exec->step->logits[row];
    return !asked->allowed || (panel * AN_PANEL < (size_t)asked->limit && asked->allowed[panel]);
}

static bool is_wanted_by_any(const head_job *job, size_t panel) {
    for (size_t row = 0; row < job->rows; row++)
        if (is_wanted(job, row, panel)) return true;
    return false;
}

static void exact_task(void *context, size_t task, int thread) {
    const head_job *job = context;
    size_t panel = job->exec->panels[task];
    float *sums = job->exec->scratch[thread].sums[0];
    an_step_panel(job->exec, job->product, panel, job->rows, thread, sums);
    for (size_t row = 0; row < job->rows; row++)
        memcpy(logits_of(job, row) + panel * AN_PANEL, sums + row * AN_PANEL, AN_PANEL * sizeof *sums);
}

static void compute_queued(head_job *job) {
    size_t count = 0;
    for (size_t panel = 0; panel < job->panels; panel++) {
        if (job->exec->chosen[panel] != QUEUED) continue;
        job->exec->chosen[panel] = DONE;
        job->exec->panels[count++] = (uint32_t)panel;
    }
    an_pool_run(job->exec->pool, count, exact_task, job);
}

static void scan_task(void *context, size_t panel, int thread) {
    const head_job *job = context;
    const an_exec *exec = job->exec;
    const an_matrix *matrix = job->product->matrix;
    float *sums = exec->scratch[thread].sums[0];
    const float *bounds = matrix->bounds + panel * 2 * AN_PANEL;
    for (size_t row = 0; row < job->rows; row++) ceilings_of(job, row)[panel] = -INFINITY;
    if (!is_wanted_by_any(job, panel)) return;
    for (size_t i = 0; i < 4; i++) __builtin_prefetch(bounds + i * 16);
    an_step_panel(exec, &(an_product){.matrix = matrix->scan}, panel, job->rows, thread, sums);
    float slack = 0x1p-8F + (float)(matrix->k + 256) * 0x1p-22F;
    for (size_t row = 0; row < job->rows; row++) {
        if (!is_wanted(job, row, panel)) continue;
        float length = sqrtf(exec->squares[row].length) + AN_LEAST_LENGTH;
        float noise = sqrtf(exec->squares[row].error) + AN_LEAST_LENGTH + slack * length;
        /* The lengths were themselves summed in fp32, so they get the slack too. */
        ceilings_of(job, row)[panel] = exec->kernels->row->ceiling(sums + row * AN_PANEL, bounds,
                                                                   (length + noise) * (1 + slack), noise * (1 + slack));
    }
}

/* The `size` largest numbers seen, in descending order. */
typedef struct {
    float best[MOST_KEPT + SPARE_PANELS];
    size_t size;
} top_k;

static void top_k_start(top_k *top, size_t size) {
    top->size = size;
    for (size_t i = 0; i < size; i++) top->best[i] = -INFINITY;
}

static float top_k_last(const top_k *top) { return top->best[top->size - 1]; }

static void top_k_offer(top_k *top, float value) {
    if (!(value > top_k_last(top))) return;
    size_t i = top->size - 1;
    for (; i > 0 && top->best[i - 1] < value; i--) top->best[i] = top->best[i - 1];
    top->best[i] = value;
}

static void queue_reaching(const head_job *job, size_t row, float floor) {
    const float *ceilings = ceilings_of(job, row);
    uint8_t *chosen = job->exec->chosen;
    for (size_t panel = 0; panel < job->panels; panel++)
        if (ceilings[panel] >= floor && chosen[panel] == SKIPPED && is_wanted(job, row, panel)) chosen[panel] = QUEUED;
}

static void queue_promising(const head_job *job, size_t row) {
    const an_logits *asked = &job->exec->step->logits[row];
    top_k top;
    top_k_start(&top, (size_t)asked->keep + SPARE_PANELS);
    for (size_t panel = 0; panel < job->panels; panel++) top_k_offer(&top, ceilings_of(job, row)[panel]);
    queue_reaching(job, row, top_k_last(&top));
    for (size_t i = 0; i < asked->also_count; i++) job->exec->chosen[asked->also[i] / AN_PANEL] = QUEUED;
}

/* The k-th largest logit computed so far, among the ids that count. */
static float floor_of(const head_job *job, size_t row) {
    const an_logits *asked = &job->exec->step->logits[row];
    uint8_t *adjusted = job->exec->adjusted;
    top_k top;
    top_k_start(&top, (size_t)asked->keep);
    for (size_t i = 0; i < asked->also_count; i++) adjusted[asked->also[i]] = 1;
    for (size_t panel = 0; panel < job->panels; panel++) {
        if (job->exec->chosen[panel] != DONE) continue;
        for (size_t id = panel * AN_PANEL; id < an_min((panel + 1) * AN_PANEL, (size_t)asked->limit); id++)
            if (!adjusted[id] && (!asked->allowed || an_bitset_has(asked->allowed, (int32_t)id)))
                top_k_offer(&top, logits_of(job, row)[id]);
    }
    for (size_t i = 0; i < asked->also_count; i++) adjusted[asked->also[i]] = 0;
    return top_k_last(&top);
}

/* Moves the computed panels together. */
static void answer_sparse(const head_job *job) {
    an_exec *exec = job->exec;
    size_t count = 0;
    for (size_t panel = 0; panel < job->panels; panel++) {
        if (exec->chosen[panel] != DONE) continue;
        for (size_t row = 0; row < job->rows; row++)
            memmove(logits_of(job, row) + count, logits_of(job, row) + panel * AN_PANEL, sizeof(float[AN_PANEL]));
        for (size_t i = 0; i < AN_PANEL; i++) exec->ids[count++] = (int32_t)(panel * AN_PANEL + i);
    }
    for (size_t row = 0; row < job->rows; row++) {
        an_logits *answer = &exec->step->logits[row];
        answer->ids = exec->ids;
        answer->count = count;
        while (answer->count && exec->ids[answer->count - 1] >= answer->limit) answer->count--;
    }
}

/* The scan reads half of what the full head does, so it pays only if it spares the other half. On trained models a row
 * needs about this many panels. */
static bool worth_scanning(const head_job *job, size_t wanted) {
    size_t needed = 0;
    for (size_t row = 0; row < job->rows; row++) {
        const an_logits *asked = &job->exec->step->logits[row];
        if (asked->keep <= 0 || asked->keep > MOST_KEPT) return false;
        needed += 20 + 15 * (size_t)asked->keep + asked->also_count;
    }
    return job->product->matrix->bounds && needed <= wanted / 2;
}

static bool scan(head_job *job, const an_operand *x, size_t wanted) {
    if (!worth_scanning(job, wanted)) return false;
    an_step_encode(job->exec, x, job->product->matrix->scan);
    for (size_t row = 0; row < job->rows; row++)
        if (!(sqrtf(job->exec->squares[row].length) < AN_MOST_LENGTH)) return false;
    an_pool_run(job->exec->pool, job->panels, scan_task, job);
    return true;
}

void an_step_head(an_exec *exec, const an_instruction *in) {
    head_job job = {exec, &in->products[0], exec->step->logits_count, 0};
    an_logits *answers = exec->step->logits;
    if (job.rows == 0) return;
    for (size_t row = 0; row < job.rows; row++)
        job.panels = an_max(job.panels, an_ceil_div((size_t)answers[row].limit, AN_PANEL));
    size_t wanted = 0;
    for (size_t panel = 0; panel < job.panels; panel++) {
        exec->chosen[panel] = is_wanted_by_any(&job, panel) ? QUEUED : SKIPPED;
        wanted += exec->chosen[panel] == QUEUED;
    }
    bool scanned = scan(&job, &in->y, wanted);
    if (scanned) memset(exec->chosen, SKIPPED, job.panels);
    for (size_t row = 0; scanned && row < job.rows; row++) queue_promising(&job, row);
    an_step_encode(exec, &in->x, job.product->matrix);
    compute_queued(&job);
    for (size_t row = 0; row < job.rows; row++) {
        answers[row].values = logits_of(&job, row);
        answers[row].ids = NULL;
        answers[row].count = (size_t)answers[row].limit;
    }
    if (!scanned && wanted == job.panels) return;
    for (size_t row = 0; scanned && row < job.rows; row++) queue_reaching(&job, row, floor_of(&job, row));
    compute_queued(&job);
    answer_sparse(&job);
}
