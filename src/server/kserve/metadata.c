#include "server/kserve/metadata.h"

#include "server/admin/health.h"
#include "server/http/reply.h"

an_code an_kserve_server(an_exchange *x) {
    return an_http_write_json(x, json_pack("{s:s, s:s, s:[s, s, s, s]}", "name", "anneal", "version", anneal_version(),
                                           "extensions", "binary_tensor_data", "model_configuration",
                                           "model_repository", "statistics"));
}

an_code an_kserve_live(an_exchange *x) { return an_http_write_text(x, "{\"live\":true}"); }

an_code an_kserve_ready(an_exchange *x) {
    AN_TRY(an_admin_check_ready(x));
    return an_http_write_text(x, "{\"ready\":true}");
}
