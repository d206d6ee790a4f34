/* daemon.h: what serve and worker share: a service with its telemetry, which runs until a signal ends it. */
#pragma once

#include "cli/core/command.h"
#include "cli/core/option.h"
#include "service/service.h"

typedef struct {
    an_service_settings service;
    an_telemetry_settings telemetry;
    int32_t drain_timeout;
    bool json;
} an_daemon;

an_daemon an_daemon_defaults(void);
/* The first table is for an an_daemon, and the second for its telemetry. */
extern const an_option an_daemon_limit_options[], an_daemon_telemetry_options[];

/* Its ANNEAL_INVALID is taken for wrong usage. */
typedef an_code an_daemon_fn(an_service *service, void *settings, an_error *error);
/* Finds the models that the operands name, makes the service, and calls `serve` with it and the command's settings. */
an_code an_daemon_run(an_daemon *daemon, an_invocation *call, an_daemon_fn *serve, an_error *error);

/* Says that it is ready: as an event, and with --json on standard output. Takes over `where`. */
an_code an_daemon_announce(const an_daemon *daemon, json_t *where, an_error *error);

/* Whatever brings the service its work: a server, a listening worker or a member of a fleet. */
typedef struct {
    void *self;
    void (*drain)(void *self);
    bool (*is_drained)(void *self);
} an_daemon_source;

/* Looks after the service until a signal comes, and then gives the work that was accepted time to finish. */
void an_daemon_run_until_signal(const an_daemon *daemon, an_service *service, an_daemon_source source);
