#include "service/core/redis.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"

enum { MOST_IDLE = 64, CONNECT_S = 1, ANSWER_S = 3, POLL_MS = 10 };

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
    call->failure.redis_code[0] = '\0';
    return an_fail(AN_ERROR(call), ANNEAL_UNAVAILABLE, "Redis at %s:%d: %s", r->host, r->port, why);
}

/* An error reply begins with a code, in capitals, and a space. */
static an_code refused(const an_redis *r, an_call *call, const redisReply *reply) {
    an_code code = absent(r, call, reply->str);
    int length = (int)strspn(reply->str, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (reply->str[length] == ' ')
        (void)snprintf(call->failure.redis_code, sizeof call->failure.redis_code, "%.*s", length, reply->str);
    return code;
}

bool an_redis_refused_with(const an_call *call, const char *code) {
    return call->failure.is_redis && strcmp(call->failure.redis_code, code) == 0;
}

static bool is_error(const redisReply *reply, const char *code) {
    return reply->type == REDIS_REPLY_ERROR && an_text_is(reply->str, strcspn(reply->str, " "), code);
}

static const char *why_broken(const redisContext *c) {
    return c->err == REDIS_ERR_IO && errno == EAGAIN ? "it does not answer" : c->errstr;
}

/* ---- Connections ---- */

/* Frees the reply, which is NULL if the connection broke. */
static an_code expect(const an_redis *r, an_call *call, const redisContext *c, redisReply *reply) {
    if (!reply) return absent(r, call, why_broken(c));
    an_code code = reply->type == REDIS_REPLY_ERROR ? refused(r, call, reply) : ANNEAL_OK;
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
    *out = take_idle(r);
    if (*out) return ANNEAL_OK;
    char host[256];
    int bracket = r->host[0] == '[' ? 1 : 0; /* around an IPv6 address */
    (void)snprintf(host, sizeof host, "%.*s", (int)strlen(r->host) - 2 * bracket, r->host + bracket);
    *out = redisConnectWithTimeout(host, r->port, (struct timeval){CONNECT_S, 0});
    return *out ? greet(r, call, *out) : an_no_memory(AN_ERROR(call));
}

/* A connection is not reusable if a reply may still be on its way. */
static void give_back(an_redis *r, redisContext *c, bool reusable) {
    pthread_mutex_lock(&r->lock);
    bool kept = reusable && r->idle_count < MOST_IDLE;
    if (kept) r->idle[r->idle_count++] = c;
    pthread_mutex_unlock(&r->lock);
    if (c && !kept) redisFree(c);
}

/* ---- Commands ---- */

static an_code await_answer(const an_redis *r, an_call *call, redisContext *c) {
    for (int sent = 0; !sent;)
        if (redisBufferWrite(c, &sent) != REDIS_OK) return absent(r, call, why_broken(c));
    double until = an_now() + ANSWER_S;
    while (poll(&(struct pollfd){c->fd, POLLIN, 0}, 1, POLL_MS) <= 0) {
        AN_TRY(an_call_check(call));
        if (an_now() > until) return absent(r, call, "it does not answer");
    }
    return ANNEAL_OK;
}

static void note_health(an_redis *r, an_code code, const an_call *call) {
    bool down = code == ANNEAL_UNAVAILABLE;
    if (!down && code != ANNEAL_OK) return;
    bool was_down = atomic_exchange(&r->down, down);
    if (was_down == down) return;
    an_telemetry_record_event(r->telemetry, down ? "redis_lost" : "redis_back",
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
    give_back(r, c, code == ANNEAL_OK && !is_error(*out, "READONLY"));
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
    (void)snprintf(r->sha, sizeof r->sha, "%s", an_redis_text(reply));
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
        if (loaded || !is_error(reply, "NOSCRIPT")) return deliver(r, call, reply, out);
        freeReplyObject(reply);
        AN_TRY(load_script(r, call));
    }
}

const redisReply *an_redis_element(const redisReply *reply, size_t index) {
    static const redisReply nil = {.type = REDIS_REPLY_NIL};
    return reply && index < reply->elements ? reply->element[index] : &nil;
}

/* ---- Pub/Sub ---- */

void an_redis_subscription_drop(an_redis_subscription *s) {
    if (s->link) redisFree(s->link);
    s->link = NULL;
}

redisReply *an_redis_next_message(an_redis_subscription *s, int wait_ms) {
    while (s->link) {
        void *reply = NULL;
        bool broken = redisGetReplyFromReader(s->link, &reply) != REDIS_OK;
        if (!broken && reply) return reply;
        if (!broken && poll(&(struct pollfd){s->link->fd, POLLIN, 0}, 1, wait_ms) <= 0) return NULL;
        if (broken || redisBufferRead(s->link) != REDIS_OK) an_redis_subscription_drop(s);
    }
    return NULL;
}

/* Redis answers once for each channel, with the verb in lower case. With no channel, it answers once. */
static an_code await_agreement(const an_redis *r, an_call *call, an_redis_subscription *s, const char *verb,
                               size_t count) {
    size_t left = an_max(count, 1);
    while (left) {
        redisReply *reply;
        if (redisGetReply(s->link, (void **)&reply) != REDIS_OK) {
            bool is_closed = s->link->err == REDIS_ERR_EOF || errno == ECONNRESET || errno == EPIPE;
            an_code code = is_closed ? ANNEAL_OK : absent(r, call, why_broken(s->link));
            an_redis_subscription_drop(s);
            return code;
        }
        if (strcmp(an_redis_text(an_redis_element(reply, 0)), verb) == 0) left--;
        AN_TRY(expect(r, call, s->link, reply));
    }
    return ANNEAL_OK;
}

static an_code change_channels(const an_redis *r, an_call *call, an_redis_subscription *s, const char *verb,
                               const char **channels, size_t count) {
    const char **words = malloc((count + 1) * sizeof *words);
    if (words) {
        words[0] = verb;
        for (size_t i = 0; i < count; i++) words[i + 1] = channels[i];
    }
    bool queued = words && redisAppendCommandArgv(s->link, (int)count + 1, words, NULL) == REDIS_OK;
    free(words);
    an_code code = queued ? await_agreement(r, call, s, verb, count) : an_no_memory(AN_ERROR(call));
    if (code != ANNEAL_OK) an_redis_subscription_drop(s);
    return code;
}

an_code an_redis_subscribe(an_redis *r, an_call *call, an_redis_subscription *s, const char **channels, size_t count) {
    an_code code = s->link ? ANNEAL_OK : borrow(r, call, &s->link);
    if (code == ANNEAL_OK) return change_channels(r, call, s, "subscribe", channels, count);
    an_redis_subscription_drop(s);
    note_health(r, code, call);
    return code;
}

void an_redis_unsubscribe(an_redis *r, an_redis_subscription *s, const char **channels, size_t count) {
    if (s->link) (void)change_channels(r, &(an_call){0}, s, "unsubscribe", channels, count);
}

void an_redis_subscription_end(an_redis *r, an_redis_subscription *s) {
    an_redis_unsubscribe(r, s, NULL, 0);
    if (s->link) give_back(r, s->link, true);
    s->link = NULL;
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
    curl_free(port);
    curl_free(path);
    curl_url_cleanup(url);
    return fine ? ANNEAL_OK
                : an_fail(error, ANNEAL_INVALID, "a Redis address is redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]");
}

/* A refusal that only the operator can mend is a failure. A server that is down or busy may yet come back. */
static an_code try_out(an_redis *r, an_error *error) {
    an_call call = {0};
    if (load_script(r, &call) == ANNEAL_OK) return ANNEAL_OK;
    if (!an_is_among(call.failure.redis_code, "NOAUTH WRONGPASS NOPERM ERR")) return ANNEAL_OK;
    return an_fail(error, ANNEAL_UNAVAILABLE, "%s", call.failure.error.message);
}

an_code an_redis_open(const char *url, const char *const *script, an_telemetry *telemetry, an_redis **out,
                      an_error *error) {
    an_redis *r = calloc(1, sizeof *r);
    *out = r;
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
    for (size_t i = 0; i < r->idle_count; i++) redisFree(r->idle[i]);
    curl_free(r->host);
    curl_free(r->user);
    curl_free(r->password);
    an_buffer_free(&r->script);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

const char *an_redis_host(const an_redis *r) { return r->host; }
