#include "server/admin/health.h"

#include "server/http/reply.h"
#include "server/http/server_internal.h"
#include "service/core/status.h"

/* Anyone may ask, so the answer does not say where Redis is, and has only the code of its refusal. */
an_code an_admin_check_ready(an_exchange *x) {
    if (atomic_load(&x->server->draining)) return an_refuse(&x->call, AN_ABSENT, "the server is shutting down");
    return an_status_check_ready(&x->call);
}

an_code an_admin_health(an_exchange *x) {
    AN_TRY(an_admin_check_ready(x));
    return an_http_write_text(x, "{\"status\":\"ok\"}");
}
