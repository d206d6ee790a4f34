/* session.h: one connection to a worker. */
#pragma once

#include "backend/remote/link.h"
#include "service/service.h"

/* Greets the client, and answers it until the link closes. All that it leased is then freed. */
void an_session_serve(an_service *service, an_link *link, size_t longest_frame);
