/* metrics.h: the service's figures, for telemetry. */
#pragma once

#include "base/memory.h"
#include "service/service.h"

/* In Prometheus's text format. A front gives the fleet's queue, or says that it cannot. */
void an_metrics_write(an_service *service, an_buffer *out);
/* Sends them to telemetry's sinks. */
void an_metrics_record(an_service *service);
/* Records them, and then does what an_telemetry_flush does. */
bool an_metrics_flush(an_service *service, bool finish);
