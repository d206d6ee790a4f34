/* wandb.h: Weights & Biases. Metrics and events are rows of a run's history, by the protocol of its Python client,
 * which is private and may change. Spans go to Weave's OTLP endpoint. Nothing is tried twice: what fails goes to the
 * local sink. */
#pragma once

#include "telemetry/otlp.h"
#include "telemetry/records.h"

typedef struct {
    bool asked;          /* --wandb was given */
    const char *why_off; /* or NULL */
    bool offline;        /* it is off because its mode says so, which is no failure */
    an_error trouble;    /* what is wrong with its settings */
    an_post_destination api;
    an_otlp_sink weave;
    char project[256], entity[256], run[33];
    const char *role;
    bool started;
    uint64_t began_ns;
    json_int_t offset; /* lines of the history that the service has */
    json_t *history, *summary;
    an_buffer run_lines, span_lines; /* what has not been sent, as the local sink would have it */
} an_wandb_sink;

an_code an_wandb_open(an_wandb_sink *sink, const an_telemetry_settings *settings, an_error *error);
void an_wandb_add(an_wandb_sink *sink, const an_telemetry_record *record);
/* Empties the sink. What it could not send is added to `unsent`, and then it gives the reason; otherwise NULL. */
const char *an_wandb_send(an_poster *poster, an_wandb_sink *sink, bool finish, an_buffer *unsent);
void an_wandb_close(an_wandb_sink *sink);
