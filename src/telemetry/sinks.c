#include "telemetry/sinks.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/own_folders.h"
#include "telemetry/otlp_protobuf.h"

enum { BATCH_BYTES = 1 << 20, MOST_HELD = 8 << 20 };
static const double OTLP_EVERY_S = 1, WANDB_EVERY_S = 15;

an_code an_sinks_open(an_sinks *s, const an_telemetry_settings *settings, an_error *error) {
    s->settings = *settings;
    s->next_wandb = an_now() + WANDB_EVERY_S;
    AN_TRY(an_otlp_open(&s->otlp, settings, &s->log, error));
    AN_TRY(an_wandb_open(&s->wandb, settings, error));
    if (s->otlp.to.url || s->wandb.api.url) {
        s->poster.multi = curl_multi_init();
        if (!s->poster.multi) return an_no_memory(error);
    }
    if (!settings->directory && !s->wandb.asked) return ANNEAL_OK;
    s->local.file_bytes = settings->file_bytes;
    if (settings->directory)
        s->local.path = an_path_join(settings->directory, "anneal.jsonl");
    else
        AN_TRY(an_state_path("telemetry/anneal.jsonl", &s->local.path, error));
    if (!s->local.path) return an_no_memory(error);
    return an_make_parents(s->local.path, error);
}

void an_sinks_close(an_sinks *s) {
    an_otlp_close(&s->otlp);
    an_wandb_close(&s->wandb);
    if (s->poster.multi) curl_multi_cleanup(s->poster.multi);
    an_buffer_free(&s->log);
    an_buffer_free(&s->lines);
    free(s->local.path);
}

bool an_sinks_want(const an_sinks *s, an_telemetry_kind kind) {
    return s->local.path || (kind != AN_TELEMETRY_METRICS && !s->settings.quiet) ||
           (kind == AN_TELEMETRY_SPAN && s->otlp.to.url);
}

void an_sinks_add(an_sinks *s, const an_telemetry_record *record) {
    if (!s->settings.quiet) an_records_add_log(&s->log, record);
    bool is_kept = record->kind != AN_TELEMETRY_SPAN || record->span.trace.sampled;
    if (is_kept && s->settings.directory) an_records_add_json(&s->lines, record);
    if (is_kept && s->wandb.asked) an_wandb_add(&s->wandb, record);
    if (record->kind != AN_TELEMETRY_SPAN || !s->otlp.to.url || !an_otlp_samples(&s->otlp, &record->span.trace)) return;
    if (s->otlp.spans.length < MOST_HELD) {
        an_otlp_encode_span(&s->otlp.spans, &record->span);
        s->otlp.count++;
    } else {
        atomic_fetch_add(&s->dropped, 1);
    }
}

/* Logs a sink's failure once, and again only after the sink has worked in between. `why` is NULL if it worked. */
static void report(an_sinks *s, bool *said, const char *what, const char *why) {
    if (why && !*said) an_buffer_printf(&s->log, "anneal: telemetry: %s: %s\n", what, why);
    *said = why != NULL;
}

static void write_file(an_sinks *s) {
    if (s->lines.length) {
        bool written = an_local_sink_write(&s->local, &s->lines);
        report(s, &s->said_local, "records are being lost", written ? NULL : s->local.failure.message);
        if (!written) {
            for (size_t i = 0; i < s->lines.length; i++)
                if (s->lines.data[i] == '\n') atomic_fetch_add(&s->dropped, 1);
        }
    }
    an_records_clear(&s->lines);
}

/* Not through stdio, whose lock a blocked write would keep from the rest of the program. */
static void write_log(an_sinks *s) {
    size_t done = 0;
    while (done < s->log.length) {
        ssize_t put = write(STDERR_FILENO, s->log.data + done, s->log.length - done);
        if (put < 0) break;
        done += (size_t)put;
    }
    if (done < s->log.length || s->log.failed) s->missed++;
    an_records_clear(&s->log);
}

static void write_locally(an_sinks *s) {
    write_file(s);
    write_log(s);
}

static void send_otlp(an_sinks *s, an_sinks_urgency urgency) {
    an_otlp_sink *otlp = &s->otlp;
    bool due = urgency != AN_SINKS_WHEN_DUE || an_now() >= s->next_otlp || otlp->spans.length >= BATCH_BYTES;
    if (!otlp->count || !due || (urgency == AN_SINKS_WHEN_DUE && an_now() < otlp->to.not_before)) return;
    s->next_otlp = an_now() + OTLP_EVERY_S;
    uint64_t count = otlp->count, rejected;
    bool sent = an_otlp_send(&s->poster, otlp, &rejected);
    atomic_fetch_add(&s->dropped, an_min(rejected, count));
    report(s, &s->said_otlp, "the OTLP collector does not take every span",
           sent && !rejected ? NULL : otlp->to.failure.message);
    if (sent || (otlp->to.retryable && urgency != AN_SINKS_LAST)) return;
    atomic_fetch_add(&s->dropped, otlp->count);
    an_otlp_clear(otlp);
}

static void send_wandb(an_sinks *s, an_sinks_urgency urgency) {
    an_wandb_sink *w = &s->wandb;
    size_t held = w->run_lines.length + w->span_lines.length;
    bool is_down = w->why_off || an_now() < w->api.not_before;
    /* What W&B cannot take anyway goes to the local sink without waiting. */
    bool due = urgency != AN_SINKS_WHEN_DUE || an_now() >= s->next_wandb || held >= BATCH_BYTES || (is_down && held);
    if (!w->asked || !due) return;
    s->next_wandb = an_now() + WANDB_EVERY_S;
    an_buffer unsent = {0};
    const char *why = an_wandb_send(&s->poster, w, urgency >= AN_SINKS_FINISH, &unsent);
    if (unsent.length && !s->settings.directory) an_buffer_add(&s->lines, unsent.data, unsent.length);
    if (why && !w->offline && (held || urgency >= AN_SINKS_FINISH)) s->missed++;
    an_buffer_free(&unsent);
    an_error where;
    an_error_set(&where, ANNEAL_OK, "records for W&B go to %s", s->local.path);
    if (held) report(s, &s->said_wandb, where.message, why);
}

/* A remote sink can take seconds, and can add to the log and the file, so those are written before and after each. */
bool an_sinks_send(an_sinks *s, an_sinks_urgency urgency) {
    write_locally(s);
    send_wandb(s, urgency);
    write_locally(s);
    send_otlp(s, urgency);
    write_locally(s);
    return !s->otlp.count;
}
