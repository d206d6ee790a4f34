#include "telemetry/wandb.h"

#include <stdlib.h>
#include <strings.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/process.h"
#include "telemetry/otlp_protobuf.h"
#include "telemetry/wandb_settings.h"

static const char HOSTED[] = "https://api.wandb.ai";
static const char UPSERT[] = "mutation UpsertBucket($name: String, $project: String, $entity: String, $displayName: "
                             "String, $config: JSONString) "
                             "{ upsertBucket(input: {name: $name, modelName: $project, entityName: $entity, "
                             "displayName: $displayName, config: $config}) "
                             "{ bucket { id name project { name entity { name } } } } }";

/* ---- Settings ---- */

static bool is_name(const char *text, size_t length) {
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ' || strchr("/\\#?%:", text[i])) return false;
    return length > 0 && length <= 128;
}

static bool address(an_post_destination *to, const char *base, const char *path, const char *type, const char *key) {
    an_buffer url = {0}, plain = {0}, basic = {0};
    an_buffer_printf(&url, "%s%s", base, path);
    an_buffer_printf(&plain, "api:%s", key);
    an_buffer_add_text(&basic, "Basic ");
    an_base64_encode(plain.data, plain.length, &basic);
    *to = (an_post_destination){.url = url.data, .timeout_s = 10};
    bool fine = url.data && !plain.failed && !basic.failed && an_post_add_header(to, "Authorization", basic.data) &&
                an_post_add_header(to, "Content-Type", type) && an_post_add_header(to, "Expect", "");
    an_buffer_free(&plain);
    an_buffer_free(&basic);
    return fine;
}

static an_code read_mode(an_wandb_sink *w) {
    an_buffer mode = {0};
    an_code code = an_wandb_setting("mode", &mode, &w->trouble);
    w->offline = mode.data && an_is_among(mode.data, "offline disabled dryrun");
    an_buffer_free(&mode);
    return code;
}

/* The key may be a private server's, so it goes to the public one only if it is certain that no other is named. */
static an_code find_host(an_wandb_sink *w, an_buffer *base) {
    AN_TRY(an_wandb_setting("base_url", base, &w->trouble));
    if (!base->data) an_buffer_add_text(base, HOSTED);
    if (base->failed) return an_no_memory(&w->trouble);
    while (base->length && base->data[base->length - 1] == '/') base->length--;
    base->data[base->length] = '\0';
    if (strncasecmp(base->data, "http://", 7) == 0 || strncasecmp(base->data, "https://", 8) == 0) return ANNEAL_OK;
    return an_fail(&w->trouble, ANNEAL_INVALID, "W&B's base_url is not an http:// or https:// address");
}

static bool address_both(an_wandb_sink *w, const char *base, const char *key) {
    bool hosted = strcmp(base, HOSTED) == 0;
    return address(&w->api, base, "", "application/json", key) &&
           address(&w->weave.to, hosted ? "https://trace.wandb.ai" : base,
                   hosted ? "/otel/v1/traces" : "/traces/otel/v1/traces", "application/x-protobuf", key);
}

an_code an_wandb_open(an_wandb_sink *w, const an_telemetry_settings *settings, an_error *error) {
    if (!settings->wandb) return ANNEAL_OK;
    const char *slash = strchr(settings->wandb, '/'), *project = slash ? slash + 1 : settings->wandb;
    const char *entity = slash ? settings->wandb : an_environment_variable("WANDB_ENTITY");
    size_t entity_length = slash ? (size_t)(slash - entity) : entity ? strlen(entity) : 0;
    if (!is_name(project, strlen(project)) || (entity && !is_name(entity, entity_length)))
        return an_fail(error, ANNEAL_INVALID, "--wandb takes PROJECT or ENTITY/PROJECT, with none of \\ # ? %% :");
    *w = (an_wandb_sink){.asked = true, .role = settings->role, .began_ns = an_wall_ns()};
    memcpy(w->project, project, strlen(project));
    if (entity) memcpy(w->entity, entity, entity_length);
    const char *key = an_environment_variable("WANDB_API_KEY");
    an_buffer base = {0};
    if (read_mode(w) != ANNEAL_OK || find_host(w, &base) != ANNEAL_OK) w->why_off = w->trouble.message;
    if (!key) w->why_off = "WANDB_API_KEY is not set";
    if (w->offline) w->why_off = "W&B's mode says to send nothing";
    bool fine = w->why_off || address_both(w, base.data, key);
    an_buffer_free(&base);
    return fine ? ANNEAL_OK : an_no_memory(error);
}

void an_wandb_close(an_wandb_sink *w) {
    an_post_destination_free(&w->api);
    an_otlp_close(&w->weave);
    json_decref(w->history);
    json_decref(w->summary);
    an_buffer_free(&w->run_lines);
    an_buffer_free(&w->span_lines);
}

/* ---- Holding ---- */

void an_wandb_add(an_wandb_sink *w, const an_telemetry_record *record) {
    an_records_add_json(record->kind == AN_TELEMETRY_SPAN ? &w->span_lines : &w->run_lines, record);
    if (w->why_off) return;
    if (record->kind == AN_TELEMETRY_SPAN) return an_otlp_encode_span(&w->weave.spans, &record->span);
    const char *name = record->event.name;
    json_t *row = record->kind == AN_TELEMETRY_METRICS
                      ? json_copy(record->event.fields)
                      : json_pack("{s:s, s:O?}", "event", name, name, record->event.fields);
    row = an_json_put(row, "_timestamp", json_real((double)record->event.time_ns / 1e9));
    row = an_json_put(row, "_runtime", json_real((double)(int64_t)(record->event.time_ns - w->began_ns) / 1e9));
    w->history = an_json_push(w->history ? w->history : json_array(), row);
}

/* ---- Sending ---- */

/* The protocol holds JSON inside strings. */
static json_t *as_text(json_t *value) {
    an_buffer text = {0};
    an_json_write(&text, value);
    json_t *string = text.failed ? NULL : json_string(text.data);
    an_buffer_free(&text);
    return string;
}

static bool post_json(an_poster *poster, an_wandb_sink *w, const char *path, json_t *value, an_buffer *reply) {
    an_buffer body = {0};
    an_json_write(&body, value);
    bool sent = an_post(poster, &w->api, path, &body, reply);
    an_buffer_free(&body);
    return sent;
}

static void start_run(an_poster *poster, an_wandb_sink *w) {
    if (!w->run[0]) memcpy(w->run, an_trace_begin(NULL).span, 17);
    json_t *config =
        as_text(json_pack("{s:{s:s}, s:{s:s}}", "anneal_version", "value", ANNEAL_VERSION, "role", "value", w->role));
    json_t *answer = NULL;
    an_buffer reply = {0};
    bool sent = post_json(poster, w, "/graphql",
                          json_pack("{s:s, s:s, s:{s:s, s:s, s:s?, s:s?, s:o}}", "operationName", "UpsertBucket",
                                    "query", UPSERT, "variables", "name", w->run, "project", w->project, "entity",
                                    w->entity[0] ? w->entity : NULL, "displayName",
                                    an_environment_variable("WANDB_NAME"), "config", config),
                          &reply);
    const char *entity = "", *project = "";
    w->started = sent && an_json_parse(reply.data, reply.length, 0, &answer, &(json_error_t){0}) == ANNEAL_OK &&
                 json_unpack(answer, "{s:{s:{s:{s:{s:s, s:{s:s}}}}}}", "data", "upsertBucket", "bucket", "project",
                             "name", &project, "entity", "name", &entity) == 0 &&
                 is_name(entity, strlen(entity)) && is_name(project, strlen(project));
    if (sent && !w->started) an_post_failed(&w->api, "it would not start a run");
    if (w->started) {
        memcpy(w->entity, entity, strlen(entity) + 1);
        memcpy(w->project, project, strlen(project) + 1);
        json_decref(w->weave.resource);
        w->weave.resource =
            json_pack("{s:s, s:s, s:s}", "service.name", "anneal", "wandb.entity", entity, "wandb.project", project);
    }
    json_decref(answer);
    an_buffer_free(&reply);
}

static bool stream(an_poster *poster, an_wandb_sink *w, json_t *body) {
    char *entity = curl_easy_escape(NULL, w->entity, 0);
    char *project = curl_easy_escape(NULL, w->project, 0);
    char path[1024];
    (void)snprintf(path, sizeof path, "/files/%s/%s/%s/file_stream", entity ? entity : "", project ? project : "",
                   w->run);
    curl_free(entity);
    curl_free(project);
    return post_json(poster, w, path, body, NULL);
}

/* With no rows to send, an empty message tells the service that the run is alive. */
static bool send_rows(an_poster *poster, an_wandb_sink *w) {
    size_t count = json_array_size(w->history);
    if (!count) return !w->run_lines.length && stream(poster, w, json_object());
    json_t *lines = json_array();
    if (!w->summary) w->summary = json_object();
    for (size_t i = 0; i < count; i++) {
        json_t *row =
            an_json_put(json_incref(json_array_get(w->history, i)), "_step", json_integer(w->offset + (json_int_t)i));
        (void)json_object_update(w->summary, row);
        lines = an_json_push(lines, as_text(row));
    }
    bool sent = stream(poster, w,
                       json_pack("{s:{s:{s:I, s:o}, s:{s:i, s:[o]}}}", "files", "wandb-history.jsonl", "offset",
                                 w->offset, "content", lines, "wandb-summary.json", "offset", 0, "content",
                                 as_text(json_incref(w->summary))));
    if (sent) w->offset += (json_int_t)count;
    return sent;
}

static bool send_spans(an_poster *poster, an_wandb_sink *w) {
    if (an_now() < w->weave.to.not_before) return false;
    uint64_t rejected = 0;
    bool sent = an_otlp_send(poster, &w->weave, &rejected);
    return sent && !rejected;
}

/* Says whether the service was told. */
static bool end_run(an_poster *poster, an_wandb_sink *w, bool reachable) {
    bool told = reachable && stream(poster, w, json_pack("{s:b, s:i}", "complete", true, "exitcode", 0));
    json_decref(w->summary);
    w->summary = NULL;
    w->started = false;
    w->run[0] = '\0';
    w->offset = 0;
    w->began_ns = an_wall_ns();
    return told;
}

const char *an_wandb_send(an_poster *poster, an_wandb_sink *w, bool finish, an_buffer *unsent) {
    if (!w->started && !w->run_lines.length && !w->span_lines.length) return NULL;
    bool may_send = !w->why_off && (finish || an_now() >= w->api.not_before);
    if (may_send && !w->started) start_run(poster, w);
    bool running = may_send && w->started;
    bool rows_sent = running && send_rows(poster, w);
    bool spans_sent = !w->span_lines.length || (running && send_spans(poster, w));
    if (!rows_sent) an_buffer_add(unsent, w->run_lines.data, w->run_lines.length);
    if (!spans_sent) an_buffer_add(unsent, w->span_lines.data, w->span_lines.length);
    bool all_told = finish ? end_run(poster, w, rows_sent) : rows_sent;
    an_buffer_free(&w->run_lines);
    an_buffer_free(&w->span_lines);
    an_otlp_clear(&w->weave);
    json_decref(w->history);
    w->history = NULL;
    if (w->why_off) return w->why_off;
    if (!all_told) return w->api.failure.message;
    return spans_sent ? NULL : w->weave.to.failure.message;
}
