/* daemon.h: what serve and worker share: a service with its telemetry, which runs until a signal ends it. */
#pragma once

#include "cli/options.h"
#include "service/core/service.h"

typedef struct {
    an_service_settings service;
    an_telemetry_settings telemetry;
    int32_t drain_timeout;
    bool json;
} an_daemon;

an_daemon an_daemon_defaults(void);
/* The fields of the first are an an_daemon, and those of the second its telemetry. */
extern const an_option an_daemon_limit_options[], an_telemetry_options[];

/* ANNEAL_INVALID is taken for wrong usage. */
typedef an_code an_daemon_fn(an_service *service, void *context, an_error *error);
/* Reads the arguments, makes the service, calls `run`, and gives the exit status. */
int an_daemon_main(const an_syntax *syntax, char **arguments, an_daemon *daemon, an_daemon_fn *run, void *context);

/* Says that it is ready: as an event, and with --json on standard output. Takes over `where`. */
an_code an_announce(const an_daemon *daemon, json_t *where, an_error *error);

typedef struct {
    void *self;
    void (*drain)(void *self);
    bool (*is_drained)(void *self);
} an_duty;

/* After the signal, it gives the work that was accepted time to finish. */
void an_run_until_signal(const an_daemon *daemon, an_service *service, an_duty duty);
