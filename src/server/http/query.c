#include "server/http/query.h"

#include "server/http/route.h"
#include "server/http/url.h"

static an_code read_format(an_exchange *x, const char *value) {
    static const char *const names[] = {
        [AN_HTTP_AS_DATA] = "data", [AN_HTTP_AS_VALUES] = "values", [AN_HTTP_AS_REF] = "ref", [AN_HTTP_AS_RAW] = "raw"};
    for (size_t i = 0; i < AN_COUNT(names); i++) {
        if (strcmp(value, names[i]) != 0 || !an_is_among(value, x->route->formats)) continue;
        x->format = (an_http_format)i;
        return ANNEAL_OK;
    }
    return an_malformed(&x->call, "format", "expected one of: %s", x->route->formats);
}

an_code an_http_query_add(an_exchange *x, const char *name, const char *value) {
    if (!name[0] && !value) return ANNEAL_OK; /* a stray ? or & */
    if (!value) value = "";
    AN_TRY(an_url_decode(x, (an_http_slice){name, strlen(name)}, "query", &name));
    AN_TRY(an_url_decode(x, (an_http_slice){value, strlen(value)}, name, &value));
    if (json_object_get(x->query, name)) return an_malformed(&x->call, name, "it is given twice");
    if (x->route->formats && strcmp(name, "format") == 0)
        AN_TRY(read_format(x, value));
    else if (!x->route->query || !an_is_among(name, x->route->query))
        return an_malformed(&x->call, name, "this route takes no query parameter of that name");
    x->query = an_json_put(x->query ? x->query : json_object(), name, json_string(value));
    return x->query ? ANNEAL_OK : an_exchange_no_memory(x);
}
