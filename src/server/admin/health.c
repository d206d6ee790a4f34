#include "server/admin/health.h"

#include "server/http/reply.h"
#include "server/http/server_internal.h"
#include "service/fleet/fleet.h"

/* Anyone may ask, so the answer does not say where Redis is, and has only the code of its refusal. */
an_code an_admin_check_ready(an_exchange *x) {
    static const char *const refusals[] = {"OOM",  "READONLY",   "MISCONF", "NOREPLICAS", "LOADING",
                                           "BUSY", "MASTERDOWN", "NOPERM",  "NOAUTH",     "WRONGPASS"};
    if (atomic_load(&x->server->draining)) return an_refuse(&x->call, AN_ABSENT, "the server is shutting down");
    if (an_check_fleet(&x->call) == ANNEAL_OK) return ANNEAL_OK;
    for (size_t i = 0; i < AN_COUNT(refusals); i++)
        if (strstr(AN_ERROR(&x->call)->message, refusals[i]))
            return an_refuse(&x->call, AN_ABSENT, "the fleet's Redis refuses work (%s)", refusals[i]);
    return an_refuse(&x->call, AN_ABSENT, "the fleet's Redis does not answer, or refuses work");
}

an_code an_admin_health(an_exchange *x) {
    AN_TRY(an_admin_check_ready(x));
    return an_http_write_text(x, "{\"status\":\"ok\"}");
}
