#include "service/fleet/front/job.h"

#include <stdio.h>

#include "base/clock.h"
#include "service/core/service_internal.h"
#include "service/fleet/protocol.h"
#include "service/programs/marshal.h"

static const double RENEW_EVERY_S = 0.5;

json_t *an_front_job_head(const an_call *call, const char *op, json_t *fields) {
    return an_json_put(an_json_put(fields, "op", json_string(op)), "traceparent",
                       json_string(an_traceparent_of(&call->span.trace).text));
}

static an_code explain(an_call *call, const char *verdict, an_job_need need) {
    if (strcmp(verdict, "queued") == 0) return ANNEAL_OK;
    if (strcmp(verdict, "full") == 0)
        return an_refuse(call, AN_BUSY, "the fleet's queue is full, with %d pending",
                         call->service->settings.max_pending);
    if (strcmp(verdict, "heavy") == 0)
        return an_refuse(call, AN_BUSY, "the inputs of unfinished submissions take up the memory for them");
    if (strcmp(verdict, "gone") == 0)
        return an_refuse(call, AN_UNKNOWN_NAME, "the program is no longer in the fleet's Redis");
    bool needs_model = need.kind == AN_NEEDS_MODEL;
    if (strcmp(verdict, "unheard") == 0 && needs_model)
        return an_in_field(call,
                           an_refuse(call, AN_NO_MODEL,
                                     "the model \"%.200s\" is not found; GET /v1/models lists those of this fleet",
                                     need.name),
                           "model");
    call->failure.reason = AN_ABSENT;
    if (needs_model)
        return an_fail(AN_ERROR(call), ANNEAL_UNAVAILABLE, "no worker of the fleet offers the model \"%.200s\"",
                       need.name);
    return an_fail(AN_ERROR(call), ANNEAL_UNAVAILABLE, "no worker of the fleet offers the backend %.200s", need.name);
}

static an_code enqueue(an_front_job *job, const an_buffer *terms, const an_buffer *input, an_job_need need) {
    an_call *call = job->call;
    AN_TRY(an_call_check(call));
    if (terms->failed) return an_no_memory(AN_ERROR(call));
    if (!job->id.text[0]) AN_TRY(an_random_name_new(&job->id, AN_ERROR(call)));
    an_redis *redis = call->service->fleet;
    char key[64];
    (void)snprintf(key, sizeof key, AN_REDIS_PREFIX "in:%s", job->id.text);
    an_redis_bytes last;
    redisReply *reply = NULL;
    an_code code = an_redis_value_stage(redis, call, key, input, &last);
    if (code == ANNEAL_OK)
        code =
            an_redis_run(redis, call, &reply, "enqueue %s %s %b", job->id.text, terms->data, last.bytes, last.length);
    if (code == ANNEAL_OK)
        code = explain(call, an_redis_text(reply), need);
    else
        (void)an_redis_value_unstage(redis, call, key);
    freeReplyObject(reply);
    return code;
}

an_code an_front_job_send(an_front_job *job, json_t *terms, an_buffer *input, an_job_need need) {
    const an_call *call = job->call;
    double left_ms = ceil((call->deadline - an_now()) * 1000);
    terms = an_json_put(terms, "most", json_integer(call->service->settings.max_pending));
    if (left_ms < 1e12) terms = an_json_put(terms, "timeout_ms", json_integer((json_int_t)left_ms));
    an_buffer text = {0};
    an_json_write(&text, terms);
    an_code code = enqueue(job, &text, input, need);
    an_buffer_free(&text);
    an_buffer_free(input);
    job->open = code == ANNEAL_OK;
    job->renew_at = an_now() + RENEW_EVERY_S;
    return code;
}

static an_code open_pipe(an_front_job *job) {
    an_pipe *pipe = &job->pipe;
    if (pipe->out.failed) return an_no_memory(AN_ERROR(job->call));
    AN_TRY(an_random_name_new(&job->id, AN_ERROR(job->call)));
    pipe->redis = job->call->service->fleet;
    pipe->name = job->id;
    pipe->is_front = true;
    pipe->closed = true;
    return an_pipe_open(pipe, job->call);
}

an_code an_front_job_send_piped(an_front_job *job, json_t *terms, an_job_need need) {
    an_code code = open_pipe(job);
    if (code != ANNEAL_OK) {
        json_decref(terms);
        return code;
    }
    an_buffer input = {0};
    an_packet_begin(&input, json_pack("{s:s}", "op", AN_PIPED_OP));
    return an_front_job_send(job, terms, &input, need);
}

static an_code lost(an_front_job *job) { return an_refuse(job->call, AN_ABSENT, "the fleet's Redis has lost the job"); }

static an_code renew(an_front_job *job) {
    job->renew_at = an_now() + RENEW_EVERY_S;
    redisReply *reply;
    AN_TRY(an_redis_run(job->call->service->fleet, job->call, &reply, "await %s", job->id.text));
    bool known = reply->integer != 0;
    freeReplyObject(reply);
    return known ? ANNEAL_OK : lost(job);
}

static an_code collect(an_front_job *job) {
    an_redis *redis = job->call->service->fleet;
    redisReply *reply;
    AN_TRY(an_redis_run(redis, job->call, &reply, "collect %s", job->id.text));
    job->open = an_redis_element(reply, 1)->integer > 1; /* the script forgets a job whose result is one chunk */
    an_code code = reply->elements ? an_redis_value_fetch(redis, job->call, reply, &job->bytes) : lost(job);
    freeReplyObject(reply);
    return code;
}

/* Redis's word that the job has ended: "=" with the result after it, or "" for a result that must be collected. */
static an_code take_result(an_front_job *job, const redisReply *word, an_redis_bytes *out) {
    bool has_result = word->str[0] == '=';
    job->open = !has_result;
    if (has_result)
        an_buffer_add(&job->bytes, word->str + 1, word->len - 1);
    else
        AN_TRY(collect(job));
    *out = (an_redis_bytes){job->bytes.data, job->bytes.length};
    return job->bytes.failed ? an_no_memory(AN_ERROR(job->call)) : ANNEAL_OK;
}

static an_code await_result(an_front_job *job, an_redis_bytes *out) {
    an_code code = ANNEAL_OK;
    while (code == ANNEAL_OK && !out->bytes) {
        redisReply *reply;
        AN_TRY(an_call_check(job->call));
        if (an_now() >= job->renew_at) AN_TRY(renew(job));
        AN_TRY(an_redis_await(job->call->service->fleet, job->call, &reply, "BLPOP " AN_REDIS_PREFIX "events:%s 0.5",
                              job->id.text));
        if (an_redis_element(reply, 1)->str) code = take_result(job, an_redis_element(reply, 1), out);
        freeReplyObject(reply);
    }
    return code;
}

static void withdraw(an_front_job *job) {
    if (job->open) (void)an_redis_run(job->call->service->fleet, &(an_call){0}, NULL, "abandon %s", job->id.text);
    job->open = false;
}

/* A job with a pipe has a result in Redis only if it failed outside the pipe, as when its worker was lost. */
static an_code look_for_result(an_front_job *job, an_redis_bytes *out) {
    redisReply *reply;
    AN_TRY(renew(job));
    AN_TRY(an_redis_do(job->pipe.redis, job->call, &reply, "LPOP " AN_REDIS_PREFIX "events:%s", job->id.text));
    an_code code = reply->str ? take_result(job, reply, out) : ANNEAL_OK;
    freeReplyObject(reply);
    return code;
}

/* The job is withdrawn before its last message is given, so a client that has its answer finds the slots free. */
static an_code await_piped(an_front_job *job, an_redis_bytes *out) {
    an_pipe *pipe = &job->pipe;
    while (!out->bytes) {
        bool may_give = pipe->ended || !job->gathers;
        if (may_give && an_pipe_take(pipe, out)) break;
        if (pipe->ended) return an_refuse(job->call, AN_DEVICE_FAILED, "the worker's reply ends too soon");
        AN_TRY(an_pipe_step(pipe, job->call));
        if (pipe->ended)
            withdraw(job);
        else if (an_now() >= job->renew_at)
            AN_TRY(look_for_result(job, out));
    }
    return ANNEAL_OK;
}

an_code an_front_job_next(an_front_job *job) {
    json_decref(job->message.head);
    job->message = (an_packet){0};
    an_redis_bytes message = {0};
    an_code code = job->pipe.redis ? await_piped(job, &message) : await_result(job, &message);
    /* Redis is down: the job will expire there, and the caller need not wait to find that out again. */
    if (job->call->failure.is_redis) job->open = false;
    AN_TRY(code);
    AN_TRY(an_packet_read(message.bytes, message.length, &job->message, AN_ERROR(job->call)));
    return an_unmarshal_failure(job->call, &job->message);
}

void an_front_job_end(an_front_job *job) {
    withdraw(job);
    an_pipe_close(&job->pipe, job->call->failure.is_redis);
    json_decref(job->message.head);
    job->message = (an_packet){0};
    an_buffer_free(&job->bytes);
}
