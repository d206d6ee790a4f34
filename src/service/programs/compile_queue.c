/* compile_queue.c: compiles for one backend take turns, which bounds their memory.
 *
 * Nothing tells a long compile from a short one ahead, so each begins in the first lane, and has it for a moment only.
 * It then moves to the second lane and goes on. If another is there, it gives up what it has done, and begins again
 * when that lane is its own. So at most two are under way, and a long one holds up only other long ones. */
#include "service/programs/compile_queue.h"

#include "base/clock.h"
#include "base/watch.h"
#include "service/core/admission.h"

static const double MOMENT_S = 0.1;
/* A program takes more while it is read than once it is compiled, which must not matter under a small limit. */
enum { LEAST_MEMORY = 64 << 20 };

typedef struct {
    an_call *call;
    an_lanes *lanes;
    an_ticket ticket;
    double moves_at; /* INFINITY once it has moved */
    an_failure own;  /* why the service stopped the work, whose own error would only say that it was stopped */
} turn;

static bool should_stop(void *user) {
    turn *t = user;
    if (an_call_check(t->call) != ANNEAL_OK) {
        t->own = t->call->failure;
        return true;
    }
    if (an_now() < t->moves_at) return false;
    t->moves_at = INFINITY;
    an_admission_leave(&t->ticket);
    an_admission_line_up(t->call, &t->lanes->compiling_long, &t->ticket);
    return !an_admission_is_first(&t->ticket);
}

static void count_executing(an_service *service, bool executing) {
    pthread_mutex_lock(&service->lock);
    if (executing)
        service->usage.executing++;
    else
        service->usage.executing--;
    pthread_mutex_unlock(&service->lock);
}

static an_code take_turns(turn *t, uint64_t memory, an_compile_fn *work, void *context) {
    for (bool first = true;; first = false) {
        AN_TRY(an_admission_await_turn(&t->ticket));
        t->moves_at = first ? an_now() + MOMENT_S : INFINITY;
        an_watch watch = {.interrupted = should_stop, .user = t};
        count_executing(t->call->service, true);
        an_code code = work(t->call, (an_bounds){&watch, memory}, context);
        count_executing(t->call->service, false);
        if (!an_has_stopped(&watch)) return code;
        an_call_forget_failure(t->call);
        t->call->failure = t->own;
        AN_TRY(t->own.error.code);
    }
}

an_code an_compile_queue_run(an_call *call, const an_backend *backend, const an_program_source *source,
                             an_compile_fn *work, void *context) {
    AN_TRY(an_admission_take_slots(call, 1));
    turn t = {.call = call, .lanes = an_admission_lanes(call->service, backend)};
    an_admission_line_up(call, &t.lanes->compiling, &t.ticket);
    uint64_t memory = an_max(call->service->settings.kernel_memory, LEAST_MEMORY + source->length);
    an_code code = take_turns(&t, memory, work, context);
    an_admission_leave(&t.ticket);
    an_admission_return_slots(call->service, 1, 0);
    return code;
}
