/* metrics.h: the service's figures, for telemetry. */
#pragma once

#include "base/memory.h"
#include "service/core/service.h"

/* In Prometheus's text format. A front gives the fleet's queue, or says that it cannot. */
void an_write_service_metrics(an_service *service, an_buffer *out);
/* Sends them to telemetry's sinks. */
void an_record_service_metrics(an_service *service);
/* Records them, and then does what an_telemetry_flush does. */
bool an_service_flush(an_service *service, bool finish);
