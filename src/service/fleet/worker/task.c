#include "service/fleet/worker/task.h"

#include <poll.h>
#include <stdio.h>

#include "base/assert.h"
#include "base/clock.h"
#include "service/fleet/protocol.h"
#include "service/fleet/worker/handlers.h"
#include "service/programs/marshal.h"

enum { RETRY_MS = 200 };

static bool is_lost(void *task) { return atomic_load(&((an_fleet_task *)task)->lost); }

static void add_to_worker(an_fleet_task *task) {
    an_fleet_worker *w = task->worker;
    pthread_mutex_lock(&w->lock);
    an_fleet_task **link = &w->tasks;
    while (*link) link = &(*link)->next;
    *link = task;
    pthread_mutex_unlock(&w->lock);
}

static void remove_from_worker(an_fleet_task *task) {
    an_fleet_worker *w = task->worker;
    pthread_mutex_lock(&w->lock);
    an_fleet_task **link = &w->tasks;
    while (*link && *link != task) link = &(*link)->next;
    AN_ASSERT(*link == task);
    *link = task->next;
    pthread_mutex_unlock(&w->lock);
}

/* ---- Results ---- */

static void put_failure(an_fleet_task *task) {
    an_buffer_free(&task->output);
    an_packet_begin(&task->output, an_marshal_failure(&task->call));
    task->output_bytes = 0;
}

/* Under a new key each time, since a try that seemed to fail may have worked. A result for which Redis has no room
 * would only fill it again, so it becomes a failure for the next try. */
static an_code try_to_record(an_fleet_task *task, an_code *outcome) {
    an_redis *redis = task->worker->redis;
    an_call call = {0};
    an_random_name name;
    an_redis_bytes last;
    char key[64];
    AN_TRY(an_random_name_new(&name, AN_ERROR(&call)));
    (void)snprintf(key, sizeof key, AN_REDIS_PREFIX "out:%s", name.text);
    an_code code = an_redis_value_stage(redis, &call, key, &task->output, &last);
    if (code == ANNEAL_OK)
        code = an_redis_run(redis, &call, NULL, "finish %s %lld %s %s %b %lld %lld", task->id.text, task->turn,
                            *outcome == ANNEAL_OK ? "completed" : "failed", key, last.bytes, last.length,
                            (long long)task->output_bytes, (long long)(task->call.evaluation_s * 1e6));
    bool is_too_large = code != ANNEAL_OK && an_redis_value_unstage(redis, &call, key);
    if (is_too_large) {
        *outcome = an_refuse(&task->call, AN_ABSENT, "the result, of %zu bytes, does not fit in Redis's maxmemory",
                             task->output.length);
        put_failure(task);
    }
    return code;
}

/* A job that failed because this worker is stopping, or lost Redis, is handed back for another worker. */
static bool is_for_another(const an_fleet_task *task, an_code code) {
    return code != ANNEAL_OK && (atomic_load(&task->worker->service->stopping) || task->call.failure.is_redis);
}

/* If Redis stays away, the job is run again once it is back. */
static void record(an_fleet_task *task, an_code code) {
    an_fleet_worker *w = task->worker;
    bool gives_back = is_for_another(task, code);
    if (code != ANNEAL_OK) put_failure(task);
    double until = an_now() + w->takeover_s;
    while (!is_lost(task)) {
        an_code sent = gives_back
                           ? an_redis_run(w->redis, &(an_call){0}, NULL, "give_back %s %lld", task->id.text, task->turn)
                           : try_to_record(task, &code);
        if (sent == ANNEAL_OK || an_now() > until || atomic_load(&w->service->stopping)) return;
        (void)poll(NULL, 0, RETRY_MS);
    }
}

/* A failure can quote the chat, so it too goes through the pipe. Only a failure of the pipe itself is recorded. The
 * front withdraws a job once it has the whole reply, so there is nothing else to record. */
static void deliver(an_fleet_task *task, an_code code) {
    if (is_for_another(task, code)) {
        record(task, code);
        return;
    }
    if (code != ANNEAL_OK) put_failure(task);
    an_pipe *pipe = &task->pipe;
    size_t begun = an_pipe_begin(pipe);
    an_buffer_add(&pipe->out, task->output.data, task->output.length);
    an_pipe_end(pipe, begun);
    pipe->out.failed |= task->output.failed;
    pipe->closed = true;
    if (is_lost(task)) return;
    an_call call = {.service = task->call.service, .deadline = INFINITY, .has_left = is_lost, .client = task};
    an_code sent = an_pipe_flush(pipe, &call, true);
    if (sent == ANNEAL_OK || is_lost(task)) return;
    an_call_forget_failure(&task->call);
    task->call.failure = call.failure;
    record(task, call.failure.error.code);
}

/* ---- Running ---- */

/* The order is used where it lies, so the task takes over the pipe's buffer. */
static an_code receive_order(an_fleet_task *task, an_packet *packet) {
    an_call *call = &task->call;
    an_pipe *pipe = &task->pipe;
    *pipe = (an_pipe){task->worker->redis, .peer = task->id, .turn = (uint64_t)task->turn};
    AN_TRY(an_random_name_new(&pipe->name, AN_ERROR(call)));
    AN_TRY(an_pipe_open(pipe, call));
    an_redis_bytes message;
    while (!an_pipe_take(pipe, &message)) AN_TRY(an_pipe_step(pipe, call));
    json_decref(packet->head);
    an_buffer_free(&task->input);
    task->input = pipe->in;
    pipe->in = (an_buffer){0};
    pipe->taken = 0;
    return an_packet_read(message.bytes, message.length, packet, AN_ERROR(call));
}

static void run(an_fleet_task *task, const redisReply *input) {
    an_call *call = &task->call;
    an_packet packet = {0};
    an_code code = an_redis_value_fetch(task->worker->redis, call, input, &task->input);
    if (code == ANNEAL_OK) code = an_packet_read(task->input.data, task->input.length, &packet, AN_ERROR(call));
    if (an_json_is(json_object_get(packet.head, "op"), AN_PIPED_OP)) code = receive_order(task, &packet);
    bool is_piped = task->pipe.redis && code == ANNEAL_OK;
    an_call_begin_span(call, an_packet_text(&packet, "traceparent"), "job", "unknown");
    if (code == ANNEAL_OK) code = an_call_begin(call, false);
    if (code == ANNEAL_OK) code = an_handlers_run(task, &packet);
    if (code == ANNEAL_OK && task->output.failed) code = an_no_memory(AN_ERROR(call));
    if (is_piped)
        deliver(task, code);
    else
        record(task, code);
    an_call_end_span(call, 0);
    an_pipe_close(&task->pipe, call->failure.is_redis);
    an_call_end(call);
    json_decref(packet.head);
    an_buffer_free(&task->input);
    an_buffer_free(&task->output);
}

void an_fleet_task_run(an_fleet_worker *w, const char *queue, const char *entry, const char *id) {
    /* The elements of the script's reply. A turn of 0 says that the job is no longer to be done. */
    enum { TURN, MS_LEFT, DEATHS, INPUT };
    an_fleet_task task = {.worker = w,
                          .call = {.service = w->service, .deadline = INFINITY, .has_left = is_lost, .client = &task}};
    (void)snprintf(task.id.text, sizeof task.id.text, "%s", id);
    redisReply *reply;
    an_code code =
        an_redis_run(w->redis, &task.call, &reply, "start %s %s %s %s %d", queue, entry, id, w->id.text, w->life_ms);
    if (code != ANNEAL_OK) return;
    task.turn = an_redis_element(reply, TURN)->integer;
    if (task.turn) {
        long long ms_left = an_redis_element(reply, MS_LEFT)->integer;
        long long deaths = an_redis_element(reply, DEATHS)->integer;
        if (ms_left >= 0) task.call.deadline = an_now() + (double)ms_left / 1000;
        if (deaths)
            an_telemetry_record_event(w->service->settings.telemetry, "takeover",
                                      json_pack("{s:s, s:I}", "job", id, "deaths", (json_int_t)deaths));
        add_to_worker(&task);
        run(&task, an_redis_element(reply, INPUT));
        remove_from_worker(&task);
    }
    freeReplyObject(reply);
}
