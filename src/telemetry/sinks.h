/* sinks.h: which record goes where, and when. A sink that is off holds nothing, and one that fails holds only a
 * bounded amount. Only the queue's thread may add records or send them. */
#pragma once

#include "telemetry/local.h"
#include "telemetry/otlp.h"
#include "telemetry/wandb.h"

typedef struct {
    an_telemetry_settings settings;
    an_local_sink local;
    an_otlp_sink otlp;
    an_wandb_sink wandb;
    an_poster poster;
    an_buffer log, lines;
    double next_otlp, next_wandb;
    bool said_local, said_otlp, said_wandb; /* the log has said that this sink is failing */
    atomic_uint_fast64_t dropped;
    uint64_t missed; /* times that the log or W&B did not get what was meant for it */
} an_sinks;

an_code an_sinks_open(an_sinks *sinks, const an_telemetry_settings *settings, an_error *error);
bool an_sinks_want(const an_sinks *sinks, an_telemetry_kind kind);
void an_sinks_add(an_sinks *sinks, const an_telemetry_record *record);

/* Each includes the one before it. */
typedef enum {
    AN_SINKS_WHEN_DUE, /* each sink keeps to its own interval */
    AN_SINKS_FLUSH,    /* every sink sends now */
    AN_SINKS_FINISH,   /* the W&B run ends */
    AN_SINKS_LAST,     /* nothing is kept for another try */
} an_sinks_urgency;

/* False if records are still held for a sink that has not taken them. */
bool an_sinks_send(an_sinks *sinks, an_sinks_urgency urgency);
void an_sinks_close(an_sinks *sinks);
