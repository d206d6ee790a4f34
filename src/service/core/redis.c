#include "service/core/redis.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"

enum { MOST_IDLE = 64, CHUNK = 1 << 20, CONNECT_S = 1, ANSWER_S = 3, POLL_MS = 10, STAGED_S = 600 };

extern const char *const an_redis_scripts[];

struct an_redis {
    char *host, *user, *password; /* libcurl's; the last two may be NULL */
    int port, database;
    an_buffer script;
    an_telemetry *telemetry;
    atomic_bool down;

    pthread_mutex_t lock;
    char sha[41];
    redisContext *idle[MOST_IDLE];
    size_t idle_count;
};

static an_code absent(const an_redis *r, an_call *call, const char *why) {
    call->failure.reason = AN_ABSENT;
    call->failure.is_redis = true;
    return an_fail(AN_ERROR(call), ANNEAL_UNAVAILABLE, "Redis at %s:%d: %s", r->host, r->port, why);
}

static const char *why_broken(const redisContext *c) {
    return c->err == REDIS_ERR_IO && errno == EAGAIN ? "it does not answer" : c->errstr;
}

/* ---- Connections ---- */

static an_code expect(const an_redis *r, an_call *call, const redisContext *c, redisReply *reply) {
    an_code code = !reply                             ? absent(r, call, why_broken(c))
                   : reply->type == REDIS_REPLY_ERROR ? absent(r, call, reply->str)
                                                      : ANNEAL_OK;
    freeReplyObject(reply);
    return code;
}

static an_code greet(const an_redis *r, an_call *call, redisContext *c) {
    if (c->err || redisSetTimeout(c, (struct timeval){ANSWER_S, 0}) != REDIS_OK) return absent(r, call, c->errstr);
    (void)fcntl(c->fd, F_SETFD, FD_CLOEXEC);
    if (r->password)
        AN_TRY(
            expect(r, call, c, redisCommand(c, "AUTH %s %s", r->user && *r->user ? r->user : "default", r->password)));
    return r->database ? expect(r, call, c, redisCommand(c, "SELECT %d", r->database)) : ANNEAL_OK;
}

static redisContext *take_idle(an_redis *r) {
    for (;;) {
        pthread_mutex_lock(&r->lock);
        redisContext *c = r->idle_count ? r->idle[--r->idle_count] : NULL;
        pthread_mutex_unlock(&r->lock);
        if (!c || poll(&(struct pollfd){c->fd, POLLIN, 0}, 1, 0) == 0) return c;
        redisFree(c); /* the server has closed it */
    }
}

static an_code borrow(an_redis *r, an_call *call, redisContext **out) {
    if ((*out = take_idle(r))) return ANNEAL_OK;
    char host[256];
    bool bracketed = r->host[0] == '[';
    (void)snprintf(host, sizeof host, "%.*s", (int)strlen(r->host) - 2 * bracketed, r->host + bracketed);
    *out = redisConnectWithTimeout(host, r->port, (struct timeval){CONNECT_S, 0});
    return *out ? greet(r, call, *out) : an_no_memory(AN_ERROR(call));
}

static void give_back(an_redis *r, redisContext *c, bool in_step) {
    pthread_mutex_lock(&r->lock);
    bool kept = in_step && r->idle_count < MOST_IDLE;
    if (kept) r->idle[r->idle_count++] = c;
    pthread_mutex_unlock(&r->lock);
    if (c && !kept) redisFree(c);
}

/* ---- Commands ---- */

static an_code await_answer(const an_redis *r, an_call *call, redisContext *c) {
    for (int sent = 0; !sent;)
        if (redisBufferWrite(c, &sent) != REDIS_OK) return absent(r, call, why_broken(c));
    for (double until = an_now() + ANSWER_S; poll(&(struct pollfd){c->fd, POLLIN, 0}, 1, POLL_MS) <= 0;) {
        AN_TRY(an_call_check(call));
        if (an_now() > until) return absent(r, call, "it does not answer");
    }
    return ANNEAL_OK;
}

static void note_health(an_redis *r, an_code code, const an_call *call) {
    bool down = code == ANNEAL_UNAVAILABLE;
    if ((!down && code != ANNEAL_OK) || atomic_exchange(&r->down, down) == down) return;
    an_record_event(r->telemetry, down ? "redis_lost" : "redis_back",
                    json_pack("{s:s*}", "reason", down ? call->failure.error.message : NULL));
}

/* The reply may be an error. Frees the command. */
static an_code exchange(an_redis *r, an_call *call, char *command, long long length, bool blocks, redisReply **out) {
    *out = NULL;
    if (length < 0) return an_no_memory(AN_ERROR(call));
    redisContext *c;
    an_code code = borrow(r, call, &c);
    if (code == ANNEAL_OK && redisAppendFormattedCommand(c, command, (size_t)length) != REDIS_OK)
        code = an_no_memory(AN_ERROR(call));
    redisFreeCommand(command);
    if (code == ANNEAL_OK && blocks) code = await_answer(r, call, c);
    if (code == ANNEAL_OK && redisGetReply(c, (void **)out) != REDIS_OK) code = absent(r, call, why_broken(c));
    /* After a failover, a new connection finds the new primary. */
    give_back(r, c, code == ANNEAL_OK && !((*out)->type == REDIS_REPLY_ERROR && strstr((*out)->str, "READONLY")));
    note_health(r, code, call);
    return code;
}

static an_code deliver(const an_redis *r, an_call *call, redisReply *reply, redisReply **out) {
    if (!out || reply->type == REDIS_REPLY_ERROR) return expect(r, call, NULL, reply);
    *out = reply;
    return ANNEAL_OK;
}

static an_code send_format(an_redis *r, an_call *call, bool blocks, redisReply **out, const char *format,
                           va_list arguments) {
    char *command = NULL;
    redisReply *reply;
    if (out) *out = NULL;
    int length = redisvFormatCommand(&command, format, arguments);
    AN_TRY(exchange(r, call, command, length, blocks, &reply));
    return deliver(r, call, reply, out);
}

an_code an_redis_do(an_redis *r, an_call *call, redisReply **out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    an_code code = send_format(r, call, false, out, format, arguments);
    va_end(arguments);
    return code;
}

an_code an_redis_await(an_redis *r, an_call *call, redisReply **out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    an_code code = send_format(r, call, true, out, format, arguments);
    va_end(arguments);
    return code;
}

an_code an_redis_await_words(an_redis *r, an_call *call, redisReply **out, const char **words, size_t count) {
    char *command = NULL;
    redisReply *reply;
    *out = NULL;
    long long length = redisFormatCommandArgv(&command, (int)count, words, NULL);
    AN_TRY(exchange(r, call, command, length, true, &reply));
    return deliver(r, call, reply, out);
}

static an_code load_script(an_redis *r, an_call *call) {
    redisReply *reply;
    AN_TRY(an_redis_do(r, call, &reply, "SCRIPT LOAD %s", r->script.data));
    pthread_mutex_lock(&r->lock);
    (void)snprintf(r->sha, sizeof r->sha, "%s", an_reply_text(reply));
    pthread_mutex_unlock(&r->lock);
    freeReplyObject(reply);
    return ANNEAL_OK;
}

an_code an_redis_run(an_redis *r, an_call *call, redisReply **out, const char *format, ...) {
    if (out) *out = NULL;
    for (bool loaded = false;; loaded = true) {
        char whole[200], *command = NULL;
        pthread_mutex_lock(&r->lock);
        (void)snprintf(whole, sizeof whole, "EVALSHA %s 0 %s", r->sha, format);
        pthread_mutex_unlock(&r->lock);
        va_list arguments;
        va_start(arguments, format);
        int length = redisvFormatCommand(&command, whole, arguments);
        va_end(arguments);
        redisReply *reply;
        AN_TRY(exchange(r, call, command, length, false, &reply));
        /* A restart forgets scripts. */
        if (loaded || reply->type != REDIS_REPLY_ERROR || !strstr(reply->str, "NOSCRIPT"))
            return deliver(r, call, reply, out);
        freeReplyObject(reply);
        AN_TRY(load_script(r, call));
    }
}

const redisReply *an_reply_at(const redisReply *reply, size_t index) {
    static const redisReply nil = {.type = REDIS_REPLY_NIL};
    return reply && index < reply->elements ? reply->element[index] : &nil;
}

/* ---- Pub/Sub ---- */

void an_subscription_drop(an_subscription *s) {
    if (s->link) redisFree(s->link);
    s->link = NULL;
}

redisReply *an_redis_hear(an_subscription *s, int wait_ms) {
    void *reply = NULL;
    while (s->link) {
        bool broken = redisGetReplyFromReader(s->link, &reply) != REDIS_OK;
        if (!broken && (reply || poll(&(struct pollfd){s->link->fd, POLLIN, 0}, 1, wait_ms) <= 0)) break;
        if (broken || redisBufferRead(s->link) != REDIS_OK) an_subscription_drop(s);
    }
    return reply;
}

/* Redis answers once for each channel, with the verb in lower case. With no channel, it answers once. */
static an_code await_agreement(const an_redis *r, an_call *call, an_subscription *s, const char *verb, size_t count) {
    for (size_t left = an_max(count, 1); left;) {
        redisReply *reply;
        if (redisGetReply(s->link, (void **)&reply) != REDIS_OK) {
            bool is_closed = s->link->err == REDIS_ERR_EOF || errno == ECONNRESET || errno == EPIPE;
            an_code code = is_closed ? ANNEAL_OK : absent(r, call, why_broken(s->link));
            an_subscription_drop(s);
            return code;
        }
        left -= strcmp(an_reply_text(an_reply_at(reply, 0)), verb) == 0;
        AN_TRY(expect(r, call, s->link, reply));
    }
    return ANNEAL_OK;
}

static an_code change_channels(const an_redis *r, an_call *call, an_subscription *s, const char *verb,
                               const char **channels, size_t count) {
    const char **words = malloc((count + 1) * sizeof *words);
    if (words) words[0] = verb;
    for (size_t i = 0; words && i < count; i++) words[i + 1] = channels[i];
    bool queued = words && redisAppendCommandArgv(s->link, (int)count + 1, words, NULL) == REDIS_OK;
    free(words);
    an_code code = queued ? await_agreement(r, call, s, verb, count) : an_no_memory(AN_ERROR(call));
    if (code != ANNEAL_OK) an_subscription_drop(s);
    return code;
}

an_code an_redis_subscribe(an_redis *r, an_call *call, an_subscription *s, const char **channels, size_t count) {
    an_code code = s->link ? ANNEAL_OK : borrow(r, call, &s->link);
    if (code == ANNEAL_OK) return change_channels(r, call, s, "subscribe", channels, count);
    an_subscription_drop(s);
    note_health(r, code, call);
    return code;
}

void an_redis_unsubscribe(an_redis *r, an_subscription *s, const char **channels, size_t count) {
    if (s->link) (void)change_channels(r, &(an_call){0}, s, "unsubscribe", channels, count);
}

void an_subscription_end(an_redis *r, an_subscription *s) {
    an_redis_unsubscribe(r, s, NULL, 0);
    if (s->link) give_back(r, s->link, true);
    s->link = NULL;
}

/* ---- Values of any size ---- */

an_code an_redis_stage(an_redis *r, an_call *call, const char *key, const an_buffer *value, an_chunk *last) {
    if (value->failed) return an_no_memory(AN_ERROR(call));
    for (*last = (an_chunk){value->data, value->length}; last->length > CHUNK;
         last->bytes += CHUNK, last->length -= CHUNK) {
        AN_TRY(an_redis_do(r, call, NULL, "RPUSH %s %b", key, last->bytes, (size_t)CHUNK));
        AN_TRY(an_redis_do(r, call, NULL, "EXPIRE %s %d", key, STAGED_S));
    }
    return ANNEAL_OK;
}

bool an_redis_unstage(an_redis *r, const an_call *call, const char *key) {
    redisReply *reply = NULL;
    if (call->failure.is_redis && strstr(call->failure.error.message, "OOM "))
        (void)an_redis_do(r, &(an_call){0}, &reply, "DEL %s", key);
    bool any = reply && reply->integer;
    freeReplyObject(reply);
    return any;
}

an_code an_redis_fetch(an_redis *r, an_call *call, const redisReply *start, an_buffer *out) {
    const redisReply *first = an_reply_at(start, 2);
    bool whole = first->str != NULL;
    an_buffer_add(out, an_reply_text(first), first->len);
    for (long long i = 1; whole && i < an_reply_at(start, 1)->integer; i++) {
        redisReply *chunk;
        AN_TRY(an_redis_do(r, call, &chunk, "LINDEX %s %lld", an_reply_text(an_reply_at(start, 0)), i));
        if ((whole = chunk->str != NULL)) an_buffer_add(out, chunk->str, chunk->len);
        freeReplyObject(chunk);
    }
    if (!whole) return an_refuse(call, AN_UNKNOWN_NAME, "it is no longer in Redis");
    return out->failed ? an_no_memory(AN_ERROR(call)) : ANNEAL_OK;
}

/* ---- Opening ---- */

/* No message quotes the address, which may hold a password. */
static an_code read_url(an_redis *r, const char *text, an_error *error) {
    if (strncmp(text, "rediss://", strlen("rediss://")) == 0)
        return an_fail(error, ANNEAL_INVALID,
                       "rediss:// is not supported: reach Redis through a tunnel, as docs/fleet.md shows");
    CURLU *url = curl_url();
    char *port = NULL, *path = NULL;
    bool fine = url && strncmp(text, "redis://", strlen("redis://")) == 0 && !strpbrk(text, "?#") &&
                !curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) &&
                !curl_url_get(url, CURLUPART_HOST, &r->host, 0) && strlen(r->host) < 254 &&
                !curl_url_get(url, CURLUPART_PATH, &path, 0) && strlen(path) < 8 &&
                !path[1 + strspn(path + 1, "0123456789")];
    if (fine) {
        (void)curl_url_get(url, CURLUPART_USER, &r->user, CURLU_URLDECODE);
        (void)curl_url_get(url, CURLUPART_PASSWORD, &r->password, CURLU_URLDECODE);
        r->port = curl_url_get(url, CURLUPART_PORT, &port, 0) ? 6379 : (int)strtol(port, NULL, 10);
        r->database = (int)strtol(path + 1, NULL, 10);
    }
    curl_free(port), curl_free(path);
    curl_url_cleanup(url);
    return fine ? ANNEAL_OK
                : an_fail(error, ANNEAL_INVALID, "a Redis address is redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]");
}

static an_code try_out(an_redis *r, an_error *error) {
    an_call call = {0};
    const char *said = call.failure.error.message;
    if (load_script(r, &call) == ANNEAL_OK) return ANNEAL_OK;
    bool refused =
        strstr(said, "NOAUTH") || strstr(said, "WRONGPASS") || strstr(said, "NOPERM") || strstr(said, ": ERR");
    return refused ? an_fail(error, ANNEAL_UNAVAILABLE, "%s", said) : ANNEAL_OK;
}

an_code an_redis_open(const char *url, const char *const *script, an_telemetry *telemetry, an_redis **out,
                      an_error *error) {
    an_redis *r = *out = calloc(1, sizeof *r);
    if (!r) return an_no_memory(error);
    r->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    r->telemetry = telemetry;
    memset(r->sha, '0', sizeof r->sha - 1);
    for (; *script; script++)
        for (const char *const *file = an_redis_scripts; *file; file += 2)
            if (strcmp(file[0], *script) == 0) an_buffer_add_text(&r->script, file[1]);
    an_buffer_add_text(&r->script, "return ops[ARGV[1]](unpack(ARGV, 2))");
    if (r->script.failed) return an_no_memory(error);
    AN_TRY(read_url(r, url, error));
    return try_out(r, error);
}

void an_redis_close(an_redis *r) {
    if (!r) return;
    while (r->idle_count) redisFree(r->idle[--r->idle_count]);
    curl_free(r->host), curl_free(r->user), curl_free(r->password);
    an_buffer_free(&r->script);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

const char *an_redis_host(const an_redis *r) { return r->host; }
