/* server.h: a service over HTTP. A route's handler decodes a request, calls the service and encodes the answer.
 *
 *   http/                          the transport, access, routing, bodies and replies; it knows no route
 *   chat/                          what the chat protocols share, and the routes that manage language models
 *   openai/, anthropic/, ollama/   the chat protocols
 *   compute/, kserve/              MIL programs: anneal's own API, and the Open Inference Protocol over it
 *   admin/                         the server about itself: health, resources, telemetry, OpenAPI and the console
 *   routes.c                       the table that joins them */
#pragma once

#include "server/http/settings.h"
#include "service/service.h"

an_server_settings an_server_defaults(void);

/* Gives ANNEAL_INVALID for a fault in the settings. Their strings and the service must outlive the server. */
an_code an_server_start(an_service *service, const an_server_settings *settings, an_server **out, an_error *error);
/* Where it listens, as http://HOST:PORT. */
const char *an_server_url(const an_server *server);
/* Refuses new work, but still answers questions, such as those about a submission. */
void an_server_drain(an_server *server);
/* Whether all that was accepted before draining began is done and sent. */
bool an_server_is_drained(an_server *server);
/* Ends the work that is left, and closes every connection. Accepts NULL. */
void an_server_free(an_server *server);
