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

/* Under a new key each time, since a try that seemed to fail may have worked. */
static an_code try_to_record(an_task *task, bool succeeded) {
    an_call call = {0};
    an_random_name name;
    an_chunk last;
    char key[64];
    AN_TRY(an_new_name(&name, AN_ERROR(&call)));
    (void)snprintf(key, sizeof key, AN_KEYS "out:%s", name.text);
    AN_TRY(an_redis_stage(task->member->redis, &call, key, &task->output, &last));
    return an_redis_run(task->member->redis, &call, NULL, "finish %s %lld %s %s %b %lld %lld", task->id.text,
                        task->turn, succeeded ? "completed" : "failed", key, last.bytes, last.length,
                        (long long)task->output_bytes, (long long)(task->call.evaluation_s * 1e6));
}

/* If Redis stays away, the job is run again once it is back. */
static void record(an_task *task, an_code code) {
    an_member *m = task->member;
    if (code == ANNEAL_OK && task->output.failed) code = an_no_memory(AN_ERROR(&task->call));
    /* Neither this worker's end nor a break in its link to Redis is the job's fault. */
    bool gives_back = code != ANNEAL_OK && (atomic_load(&m->service->stopping) || task->call.failure.is_redis);
    if (code != ANNEAL_OK) {
        an_buffer_free(&task->output);
        an_packet_begin(&task->output, an_pack_failure(&task->call));
    }
    for (double until = an_now() + m->settings.takeover_s; !is_lost(task); (void)poll(NULL, 0, RETRY_MS)) {
        an_code sent = gives_back
                           ? an_redis_run(m->redis, &(an_call){0}, NULL, "give_back %s %lld", task->id.text, task->turn)
                           : try_to_record(task, code == ANNEAL_OK);
        if (sent == ANNEAL_OK || an_now() > until || atomic_load(&m->service->stopping)) return;
    }
}

static void run(an_task *task, const redisReply *input) {
    an_call *call = &task->call;
    an_packet order = {0};
    an_code code = an_redis_fetch(task->member->redis, call, input, &task->input);
    if (code == ANNEAL_OK) code = an_packet_read(task->input.data, task->input.length, &order, AN_ERROR(call));
    an_span_begin(call, an_packet_text(&order, "traceparent"), "job", "unknown");
    if (code == ANNEAL_OK) code = an_call_begin(call, false);
    if (code == ANNEAL_OK) code = an_do_work(task, &order);
    record(task, code);
    an_span_end(call, 0);
    an_call_end(call);
    json_decref(order.head);
    an_buffer_free(&task->input), an_buffer_free(&task->output);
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
