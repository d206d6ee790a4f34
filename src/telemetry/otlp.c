/* otlp.c: spans to a collector over HTTP, set up as OpenTelemetry's variables say. */
#include <stdlib.h>
#include <strings.h>

#include "telemetry/inside.h"

/* The one for traces wins over the general one. */
static const char *setting(const char *suffix) {
    char own[64], general[64];
    (void)snprintf(own, sizeof own, "OTEL_EXPORTER_OTLP_TRACES_%s", suffix);
    (void)snprintf(general, sizeof general, "OTEL_EXPORTER_OTLP_%s", suffix);
    return an_variable(own) ? an_variable(own) : an_variable(general);
}

/* Adds those of "k=v,k=v", whose values are percent-encoded. NULL if the text is not of that form. */
static json_t *add_pairs(json_t *all, const char *text) {
    while (all && text && *(text += strspn(text, ", "))) {
        size_t length = strcspn(text, ","), name = strcspn(text, "=,");
        char *value =
            name + 1 < length ? curl_easy_unescape(NULL, text + name + 1, (int)(length - name - 1), NULL) : NULL;
        if (name == length || json_object_setn_new(all, text, name, json_string(value ? value : "")) != 0)
            json_decref(all), all = NULL;
        curl_free(value);
        text += length;
    }
    return all;
}

static bool add_headers(an_destination *to) {
    json_t *headers = add_pairs(json_object(), setting("HEADERS"));
    bool fine = headers && an_add_post_header(to, "Content-Type", "application/x-protobuf") &&
                an_add_post_header(to, "Expect", "");
    for (void *at = json_object_iter(headers); fine && at; at = json_object_iter_next(headers, at))
        fine = an_add_post_header(to, json_object_iter_key(at), json_string_value(json_object_iter_value(at)));
    json_decref(headers);
    return fine;
}

an_code an_otlp_open(an_otlp_sink *sink, const an_telemetry_settings *settings, an_error *error) {
    const char *whole = settings->otlp ? NULL : an_variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
    const char *base = settings->otlp ? settings->otlp : setting("ENDPOINT"), *off = an_variable("OTEL_SDK_DISABLED");
    if (!base || (off && strcasecmp(off, "true") == 0)) return ANNEAL_OK;
    if (strncmp(base, "http://", 7) != 0 && strncmp(base, "https://", 8) != 0)
        return an_fail(error, ANNEAL_INVALID, "the OTLP endpoint must be an http:// or https:// address");
    if (setting("PROTOCOL") && strcmp(setting("PROTOCOL"), "http/protobuf") != 0)
        return an_fail(error, ANNEAL_INVALID,
                       "OTEL_EXPORTER_OTLP_PROTOCOL is %.40s, and only http/protobuf is supported",
                       setting("PROTOCOL"));
    an_buffer url = {0};
    an_buffer_printf(&url, "%s%s", base, whole ? "" : base[strlen(base) - 1] == '/' ? "v1/traces" : "/v1/traces");
    double milliseconds = setting("TIMEOUT") ? strtod(setting("TIMEOUT"), NULL) : 0;
    sink->to = (an_destination){url.data, .timeout_s = milliseconds > 0 ? milliseconds / 1000 : 10};
    sink->resource = add_pairs(json_pack("{s:s, s:s, s:s}", "service.name", "anneal", "service.version", ANNEAL_VERSION,
                                         "anneal.role", settings->role),
                               an_variable("OTEL_RESOURCE_ATTRIBUTES"));
    if (an_variable("OTEL_SERVICE_NAME"))
        sink->resource = an_json_put(sink->resource, "service.name", json_string(an_variable("OTEL_SERVICE_NAME")));
    if (url.data && sink->resource && add_headers(&sink->to)) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID,
                   "OTEL_EXPORTER_OTLP_HEADERS and OTEL_RESOURCE_ATTRIBUTES must be of the form name=value,name=value");
}

bool an_otlp_send(an_poster *poster, an_otlp_sink *sink) {
    an_wrap_otlp_spans(&sink->body, &sink->spans, sink->resource);
    bool sent = an_post(poster, &sink->to, "", &sink->body, NULL);
    an_empty_batch(&sink->body);
    if (sent) an_otlp_forget(sink);
    return sent;
}

void an_otlp_forget(an_otlp_sink *sink) {
    an_empty_batch(&sink->spans);
    sink->count = 0;
}

void an_otlp_close(an_otlp_sink *sink) {
    an_buffer_free(&sink->spans), an_buffer_free(&sink->body);
    an_destination_free(&sink->to);
    json_decref(sink->resource);
}
