/* tasks.c: one job on a worker, from its start to its recorded end. A job may run twice, but only the worker that has
 * the current turn can record it. */
#include <poll.h>

#include "base/clock.h"
#include "service/fleet/member.h"

enum { RETRY_MS = 200 };

static bool is_lost(void *task) { return atomic_load(&((an_task *)task)->lost); }

static void enlist(an_task *task, bool running) {
    an_member *m = task->member;
    pthread_mutex_lock(&m->lock);
    an_task **link = &m->tasks;
    while (*link && *link != task) link = &(*link)->next;
    *link = running ? task : task->next;
    pthread_mutex_unlock(&m->lock);
}

/* ---- Results ---- */

static void put_failure(an_task *task) {
    an_buffer_free(&task->output);
    an_packet_begin(&task->output, an_pack_failure(&task->call));
    task->output_bytes = 0;
}

/* Under a new key each time, since a try that seemed to fail may have worked. A result for which Redis has no room
 * would only fill it again, so it becomes a failure for the next try. */
static an_code try_to_record(an_task *task, an_code *outcome) {
    an_redis *redis = task->member->redis;
    an_call call = {0};
    an_random_name name;
    an_chunk last;
    char key[64];
    AN_TRY(an_new_name(&name, AN_ERROR(&call)));
    (void)snprintf(key, sizeof key, AN_KEYS "out:%s", name.text);
    an_code code = an_redis_stage(redis, &call, key, &task->output, &last);
    if (code == ANNEAL_OK)
        code = an_redis_run(redis, &call, NULL, "finish %s %lld %s %s %b %lld %lld", task->id.text, task->turn,
                            *outcome == ANNEAL_OK ? "completed" : "failed", key, last.bytes, last.length,
                            (long long)task->output_bytes, (long long)(task->call.evaluation_s * 1e6));
    if (code != ANNEAL_OK && an_redis_unstage(redis, &call, key)) {
        *outcome = an_refuse(&task->call, AN_ABSENT, "the result, of %zu bytes, does not fit in Redis's maxmemory",
                             task->output.length);
        put_failure(task);
    }
    return code;
}

/* Neither this worker's end nor a break in its link to Redis is the job's fault. */
static bool is_for_another(const an_task *task, an_code code) {
    return code != ANNEAL_OK && (atomic_load(&task->member->service->stopping) || task->call.failure.is_redis);
}

/* If Redis stays away, the job is run again once it is back. */
static void record(an_task *task, an_code code) {
    an_member *m = task->member;
    bool gives_back = is_for_another(task, code);
    if (code != ANNEAL_OK) put_failure(task);
    for (double until = an_now() + m->settings.takeover_s; !is_lost(task); (void)poll(NULL, 0, RETRY_MS)) {
        an_code sent = gives_back
                           ? an_redis_run(m->redis, &(an_call){0}, NULL, "give_back %s %lld", task->id.text, task->turn)
                           : try_to_record(task, &code);
        if (sent == ANNEAL_OK || an_now() > until || atomic_load(&m->service->stopping)) return;
    }
}

/* A failure can quote the chat, so it too goes through the pipe. Only the pipe's own is recorded. The front withdraws
 * a job once it has the whole reply, so there is nothing else to record. */
static void deliver(an_task *task, an_code code) {
    if (is_for_another(task, code)) return record(task, code);
    if (code != ANNEAL_OK) put_failure(task);
    an_pipe *pipe = &task->pipe;
    size_t begun = an_pipe_begin(pipe);
    an_buffer_add(&pipe->out, task->output.data, task->output.length);
    an_pipe_end(pipe, begun);
    pipe->out.failed |= task->output.failed;
    pipe->closed = true;
    an_call call = {task->call.service, .deadline = INFINITY, is_lost, task};
    if (is_lost(task) || an_pipe_flush(pipe, &call, true) == ANNEAL_OK || is_lost(task)) return;
    an_forget_failure(&task->call);
    task->call.failure = call.failure;
    record(task, call.failure.error.code);
}

/* ---- Running ---- */

/* The order is used where it lies, so the task takes over the pipe's buffer. */
static an_code receive_order(an_task *task, an_packet *order) {
    an_call *call = &task->call;
    an_pipe *pipe = &task->pipe;
    *pipe = (an_pipe){task->member->redis, .peer = task->id, .turn = (uint64_t)task->turn};
    AN_TRY(an_new_name(&pipe->name, AN_ERROR(call)));
    AN_TRY(an_pipe_open(pipe, call));
    an_chunk message;
    while (!an_pipe_take(pipe, &message)) AN_TRY(an_pipe_step(pipe, call));
    json_decref(order->head);
    an_buffer_free(&task->input);
    task->input = pipe->in;
    pipe->in = (an_buffer){0};
    pipe->taken = 0;
    return an_packet_read(message.bytes, message.length, order, AN_ERROR(call));
}

static void run(an_task *task, const redisReply *input) {
    an_call *call = &task->call;
    an_packet order = {0};
    an_code code = an_redis_fetch(task->member->redis, call, input, &task->input);
    if (code == ANNEAL_OK) code = an_packet_read(task->input.data, task->input.length, &order, AN_ERROR(call));
    if (an_json_is(json_object_get(order.head, "op"), AN_PIPED_OP)) code = receive_order(task, &order);
    bool is_piped = task->pipe.redis && code == ANNEAL_OK;
    an_span_begin(call, an_packet_text(&order, "traceparent"), "job", "unknown");
    if (code == ANNEAL_OK) code = an_call_begin(call, false);
    if (code == ANNEAL_OK) code = an_do_work(task, &order);
    if (code == ANNEAL_OK && task->output.failed) code = an_no_memory(AN_ERROR(call));
    if (is_piped)
        deliver(task, code);
    else
        record(task, code);
    an_span_end(call, 0);
    an_pipe_close(&task->pipe, call->failure.is_redis);
    an_call_end(call);
    json_decref(order.head);
    an_buffer_free(&task->input);
    an_buffer_free(&task->output);
}

void an_do_entry(an_member *m, const char *queue, const char *entry, const char *id) {
    an_task task = {.member = m, .call = {m->service, .deadline = INFINITY, is_lost, &task}};
    redisReply *reply;
    (void)snprintf(task.id.text, sizeof task.id.text, "%s", id);
    if (an_redis_run(m->redis, &task.call, &reply, "start %s %s %s %s %d", queue, entry, id, m->id.text, m->life_ms) !=
        ANNEAL_OK)
        return;
    if ((task.turn = an_reply_at(reply, 0)->integer)) {
        if (an_reply_at(reply, 1)->integer >= 0)
            task.call.deadline = an_now() + (double)an_reply_at(reply, 1)->integer / 1000;
        if (an_reply_at(reply, 2)->integer)
            an_record_event(m->service->settings.telemetry, "takeover",
                            json_pack("{s:s, s:I}", "job", id, "deaths", (json_int_t)an_reply_at(reply, 2)->integer));
        enlist(&task, true);
        run(&task, an_reply_at(reply, 3));
        enlist(&task, false);
    }
    freeReplyObject(reply);
}
