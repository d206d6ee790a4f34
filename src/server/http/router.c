#include "server/http/router.h"

#include <stdio.h>

#include "base/assert.h"
#include "server/http/reply.h"
#include "server/http/url.h"

enum { MOST_PARAMETERS = 2 };

static bool is_under(const char *path, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(path, prefix, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

const an_http_protocol *an_router_protocol(const an_http_routes *table, const char *path) {
    const an_http_prefix *row = table->prefixes;
    while (row->prefix && !is_under(path, row->prefix)) row++;
    return row->protocol;
}

/* The path is split before it is decoded, so that %2F stays within its segment. It may end with one more slash. */
static bool matches(const an_http_route *route, const char *path, an_http_slice parameters[MOST_PARAMETERS]) {
    const char *pattern = route->path;
    size_t count = 0;
    while (*pattern) {
        if (*pattern == '{') {
            size_t length = strcspn(path, route->traits & AN_ROUTE_SLASHES ? "" : "/");
            if (!length) return false;
            AN_ASSERT(count < MOST_PARAMETERS);
            parameters[count++] = (an_http_slice){path, length};
            path += length;
            pattern += strcspn(pattern, "/");
        } else {
            if (*pattern != *path) return false;
            pattern++;
            path++;
        }
    }
    return !*path || strcmp(path, "/") == 0;
}

static an_code take_route(an_exchange *x, const an_http_route *route, const an_http_slice parameters[MOST_PARAMETERS]) {
    x->route = route;
    if (parameters[0].bytes) AN_TRY(an_url_decode(x, parameters[0], "path", &x->name));
    if (parameters[1].bytes) AN_TRY(an_url_decode(x, parameters[1], "path", &x->version));
    return ANNEAL_OK;
}

an_code an_router_find(an_exchange *x, const an_http_routes *table, const char *method, const char *path) {
    char allowed[64] = ""; /* the methods of the routes that have this path */
    const char *wanted = strcmp(method, "HEAD") == 0 ? "GET" : method;
    for (const an_http_route *route = table->routes; route->method; route++) {
        an_http_slice parameters[MOST_PARAMETERS] = {0};
        if (!matches(route, path, parameters)) continue;
        /* GET /v1/models/load has the wrong method; it does not ask for a model named "load". */
        if (allowed[0] && route->traits & AN_ROUTE_SLASHES) continue;
        if (strcmp(route->method, wanted) == 0) return take_route(x, route, parameters);
        size_t used = strlen(allowed);
        if (!strstr(allowed, route->method))
            (void)snprintf(allowed + used, sizeof allowed - used, "%s%s", used ? ", " : "", route->method);
    }
    if (!allowed[0])
        return an_refuse(&x->call, AN_UNKNOWN_NAME, "there is no route %.200s; /openapi.json lists them", path);
    an_http_add_header(x, "Allow", "%s", allowed);
    return an_refuse(&x->call, AN_WRONG_METHOD, "%.200s takes %s, not %.20s", path, allowed, method);
}
