/* tailscale.h: whether `tailscale serve` fronts this port, as the tailscale command reports it. */
#pragma once

#include "base/json.h"
#include "server/http/settings.h"

/* Keeps the command's last answer for a few seconds. */
typedef struct an_tailscale an_tailscale;

/* The settings must outlive it. */
an_code an_tailscale_new(const an_server_settings *settings, an_tailscale **out, an_error *error);
/* Accepts NULL. */
void an_tailscale_free(an_tailscale *tailscale);
/* A new {"serves_this_port", "funnel", "reason"}, or NULL if memory ran out. Any thread may ask. */
json_t *an_tailscale_status(an_tailscale *tailscale);
