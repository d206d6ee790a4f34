#include "server/admin/telemetry.h"

#include "server/http/fields.h"
#include "server/http/reply.h"
#include "server/http/server_internal.h"
#include "service/core/metrics.h"

an_code an_admin_metrics(an_exchange *x) {
    x->content_type = "text/plain; version=0.0.4; charset=utf-8";
    an_metrics_write(x->server->service, &x->reply);
    return ANNEAL_OK;
}

an_code an_admin_flush(an_exchange *x) {
    bool finish = false;
    AN_TRY(an_fields_expect(x, x->json, "", "finish"));
    AN_TRY(an_fields_flag(x, x->json, "finish", &finish));
    bool flushed = an_metrics_flush(x->server->service, finish);
    json_int_t dropped = (json_int_t)an_telemetry_dropped(an_service_settings_of(x->server->service)->telemetry);
    return an_http_write_json(x, json_pack("{s:b, s:I}", "flushed", flushed, "dropped", dropped));
}
