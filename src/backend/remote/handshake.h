/* handshake.h: each end of a link proves that it knows the secret, which may be "", without sending it. */
#pragma once

#include "backend/remote/link.h"

/* $ANNEAL_WORKER_SECRET, or "". */
const char *an_handshake_secret(void);
/* The client's side of the handshake. */
an_code an_handshake_as_client(an_link *link, const char *secret, an_error *error);
/* The worker's side. `error` must not be NULL. */
an_code an_handshake_as_worker(an_link *link, const char *secret, an_error *error);
