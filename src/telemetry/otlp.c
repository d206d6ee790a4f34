#include "telemetry/otlp.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/process.h"
#include "telemetry/otlp_protobuf.h"
#include "telemetry/records.h"

/* An exporter's variable. The one for traces wins over the general one. */
static const char *setting(const char *suffix) {
    char own[64], general[64];
    (void)snprintf(own, sizeof own, "OTEL_EXPORTER_OTLP_TRACES_%s", suffix);
    (void)snprintf(general, sizeof general, "OTEL_EXPORTER_OTLP_%s", suffix);
    return an_environment_variable(own) ? an_environment_variable(own) : an_environment_variable(general);
}

/* Adds the pairs of "k=v,k=v", whose values are percent-encoded. If the text is not of that form, it releases `all` and
 * gives NULL. */
static json_t *add_pairs(json_t *all, const char *text) {
    if (!all || !text) return all;
    for (text += strspn(text, ", "); *text; text += strspn(text, ", ")) {
        size_t length = strcspn(text, ","), name = strcspn(text, "=,");
        char *value =
            name + 1 < length ? curl_easy_unescape(NULL, text + name + 1, (int)(length - name - 1), NULL) : NULL;
        bool added = name < length && json_object_setn_new(all, text, name, json_string(value ? value : "")) == 0;
        curl_free(value);
        if (!added) {
            json_decref(all);
            return NULL;
        }
        text += length;
    }
    return all;
}

static bool add_headers(an_post_destination *to) {
    json_t *headers = add_pairs(json_object(), setting("HEADERS"));
    bool fine = headers && an_post_add_header(to, "Content-Type", "application/x-protobuf") &&
                an_post_add_header(to, "Expect", "");
    for (void *at = json_object_iter(headers); fine && at; at = json_object_iter_next(headers, at))
        fine = an_post_add_header(to, json_object_iter_key(at), json_string_value(json_object_iter_value(at)));
    json_decref(headers);
    return fine;
}

typedef struct {
    char text[64];
} word;

/* The first item of a list, in lower case. Moves past it. */
static word next_word(const char **list) {
    word out;
    const char *start = *list + strspn(*list, ", \t");
    size_t length = strcspn(start, ", \t");
    for (size_t i = 0; i < sizeof out.text; i++)
        out.text[i] = i < length && i + 1 < sizeof out.text ? (char)tolower((unsigned char)start[i]) : '\0';
    *list = start + length;
    return out;
}

static word word_in(const char *name) {
    const char *value = an_environment_variable(name) ? an_environment_variable(name) : "";
    return next_word(&value);
}

/* The variable that turns the exporter off, or NULL. */
static const char *what_turns_it_off(void) {
    if (strcmp(word_in("OTEL_SDK_DISABLED").text, "true") == 0) return "OTEL_SDK_DISABLED";
    if (!word_in("OTEL_TRACES_EXPORTER").text[0]) return NULL;
    bool has_otlp = false, has_none = false;
    const char *list = an_environment_variable("OTEL_TRACES_EXPORTER");
    for (word exporter = next_word(&list); exporter.text[0]; exporter = next_word(&list)) {
        has_otlp |= an_is_among(exporter.text, "otlp otlp_proto_http");
        has_none |= strcmp(exporter.text, "none") == 0;
    }
    return has_otlp && !has_none ? NULL : "OTEL_TRACES_EXPORTER";
}

/* The standard asks that a value which is not understood be reported and then ignored. */
static void read_sampler(an_otlp_sink *sink, an_buffer *log) {
    word name = word_in("OTEL_TRACES_SAMPLER"), argument = word_in("OTEL_TRACES_SAMPLER_ARG");
    sink->follows_parent = strncmp(name.text, "parentbased_", strlen("parentbased_")) == 0;
    const char *root = name.text + (sink->follows_parent ? strlen("parentbased_") : 0);
    sink->ratio = strcmp(root, "always_off") == 0 ? 0 : 1;
    if (!an_is_among(root, "always_on always_off traceidratio")) {
        sink->follows_parent = true;
        if (name.text[0])
            an_buffer_add_text(log, "anneal: telemetry: OTEL_TRACES_SAMPLER names an unknown sampler, so "
                                    "parentbased_always_on is used\n");
    }
    if (strcmp(root, "traceidratio") != 0 || !argument.text[0]) return;
    char *end;
    double ratio = strtod(argument.text, &end);
    if (!*end && ratio >= 0 && ratio <= 1)
        sink->ratio = ratio;
    else
        an_buffer_add_text(log, "anneal: telemetry: OTEL_TRACES_SAMPLER_ARG is not from 0 to 1, so 1 is used\n");
}

/* By the id's last 64 bits, as OpenTelemetry's Python SDK does, so a front and its workers agree. */
bool an_otlp_samples(const an_otlp_sink *sink, const an_trace *trace) {
    if (sink->follows_parent && !trace->began_here) return trace->sampled;
    return sink->ratio >= 1 || strtoull(trace->trace + 16, NULL, 16) < (uint64_t)(sink->ratio * 0x1p64);
}

an_code an_otlp_open(an_otlp_sink *sink, const an_telemetry_settings *settings, an_buffer *log, an_error *error) {
    const char *whole = settings->otlp ? NULL : an_environment_variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
    const char *base = settings->otlp ? settings->otlp : setting("ENDPOINT"), *off = what_turns_it_off();
    if (settings->otlp && off) an_buffer_printf(log, "anneal: telemetry: --otlp sends nothing, because of %s\n", off);
    if (!base || off) return ANNEAL_OK;
    read_sampler(sink, log);
    if (strncmp(base, "http://", 7) != 0 && strncmp(base, "https://", 8) != 0)
        return an_fail(error, ANNEAL_INVALID, "the OTLP endpoint must be an http:// or https:// address");
    if (setting("PROTOCOL") && strcmp(setting("PROTOCOL"), "http/protobuf") != 0)
        return an_fail(error, ANNEAL_INVALID,
                       "OTEL_EXPORTER_OTLP_PROTOCOL is %.40s, and only http/protobuf is supported",
                       setting("PROTOCOL"));
    an_buffer url = {0};
    an_buffer_add_text(&url, base);
    if (!whole) an_buffer_add_text(&url, base[strlen(base) - 1] == '/' ? "v1/traces" : "/v1/traces");
    double milliseconds = setting("TIMEOUT") ? strtod(setting("TIMEOUT"), NULL) : 0;
    sink->to = (an_post_destination){.url = url.data, .timeout_s = milliseconds > 0 ? milliseconds / 1000 : 10};
    sink->resource = add_pairs(json_pack("{s:s, s:s, s:s}", "service.name", "anneal", "service.version", ANNEAL_VERSION,
                                         "anneal.role", settings->role),
                               an_environment_variable("OTEL_RESOURCE_ATTRIBUTES"));
    if (an_environment_variable("OTEL_SERVICE_NAME"))
        sink->resource =
            an_json_put(sink->resource, "service.name", json_string(an_environment_variable("OTEL_SERVICE_NAME")));
    if (!url.failed && sink->resource && add_headers(&sink->to)) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID,
                   "OTEL_EXPORTER_OTLP_HEADERS and OTEL_RESOURCE_ATTRIBUTES must be of the form name=value,name=value");
}

bool an_otlp_send(an_poster *poster, an_otlp_sink *sink, uint64_t *rejected) {
    an_otlp_encode_request(&sink->body, &sink->spans, sink->resource);
    an_buffer reply = {0};
    bool sent = an_post(poster, &sink->to, "", &sink->body, &reply);
    *rejected = sent ? an_otlp_rejected_spans(reply.data, reply.length) : 0;
    if (*rejected) an_error_set(&sink->to.failure, ANNEAL_IO, "it rejected some spans");
    an_buffer_free(&reply);
    an_records_clear(&sink->body);
    if (sent) an_otlp_clear(sink);
    return sent;
}

void an_otlp_clear(an_otlp_sink *sink) {
    an_records_clear(&sink->spans);
    sink->count = 0;
}

void an_otlp_close(an_otlp_sink *sink) {
    an_buffer_free(&sink->spans);
    an_buffer_free(&sink->body);
    an_post_destination_free(&sink->to);
    json_decref(sink->resource);
}
