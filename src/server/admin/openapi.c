#include "server/admin/openapi.h"

#include <ctype.h>

#include "server/http/reply.h"
#include "server/http/router.h"
#include "server/http/server_internal.h"

extern const char *const an_openapi_files[]; /* CMake embeds them: a name and a text for each, and then NULL */

static json_t *reference(const char *kind, const char *name) {
    return json_pack("{s:s+++}", "$ref", "#/components/", kind, "/", name);
}

static json_t *content_json(const char *schema, bool binary) {
    json_t *content = json_pack("{s:{s:o}}", "application/json", "schema", reference("schemas", schema));
    if (!binary) return content;
    return an_json_put(content, "application/octet-stream",
                       json_pack("{s:o}", "schema", reference("schemas", "Bytes")));
}

static json_t *format_json(const char *formats) {
    json_t *names = json_array();
    while (*formats) {
        size_t length = strcspn(formats, " ");
        names = an_json_push(names, json_stringn(formats, length));
        formats += length + strspn(formats + length, " ");
    }
    return json_pack("{s:s, s:s, s:s, s:{s:s, s:o}}", "name", "format", "in", "query", "description",
                     "How tensors are given; data is base64", "schema", "type", "string", "enum", names);
}

static json_t *parameters_json(const an_http_route *route, json_t *known) {
    json_t *list = an_json_push(json_array(), reference("parameters", "deadline"));
    for (const char *at = strchr(route->path, '{'); at; at = strchr(at + 1, '{'))
        list =
            an_json_push(list, json_pack("{s:s%, s:s, s:b, s:{s:s, s:i}}", "name", at + 1, strcspn(at + 1, "}"), "in",
                                         "path", "required", true, "schema", "type", "string", "minLength", 1));
    const char *name;
    const json_t *parameter;
    json_object_foreach(known, name, parameter) {
        if (route->query && an_is_among(name, route->query)) list = an_json_push(list, reference("parameters", name));
    }
    if (route->traits & AN_ROUTE_BINARY_IN && route->traits & AN_ROUTE_BINARY_OUT)
        list = an_json_push(list, reference("parameters", "json_length"));
    return route->formats ? an_json_push(list, format_json(route->formats)) : list;
}

static json_t *success_json(const an_http_route *route, const an_http_protocol *protocol) {
    if (!route->response)
        return json_pack("{s:{}, s:{}, s:{}, s:{}}", "text/plain", "text/html", "text/css", "text/javascript");
    json_t *content = content_json(route->response, route->traits & AN_ROUTE_BINARY_OUT);
    if (!(route->traits & AN_ROUTE_STREAMS)) return content;
    return an_json_put(content, protocol->stream_type, json_object());
}

static json_t *responses_json(const an_http_route *route, const an_http_protocol *protocol) {
    static const struct {
        const char *status, *meaning;
        unsigned needs,
            unless; /* a route has it with any trait of the first, or if that is 0, and none of the second */
    } failures[] = {
        {"400", "Malformed", 0, 0},
        {"401", "No key, or the wrong one", 0, AN_ROUTE_PUBLIC},
        {"403", "A Host or Origin that is not this server's", 0, 0},
        {"404", "No such id or name", 0, 0},
        {"413", "Past a limit", 0, 0},
        {"422", "Refused by the gate or a compiler, or a broken model",
         AN_ROUTE_WORKS | AN_ROUTE_CHAT | AN_ROUTE_MAY_REFUSE, 0},
        {"429", "Busy; Retry-After says when to try again", 0, 0},
        {"502", "The device failed, or a worker", AN_ROUTE_WORKS | AN_ROUTE_CHAT, 0},
        {"503", "The backend or Redis is unavailable, or the server is shutting down", 0, 0},
        {"504", "The deadline passed", 0, 0},
    };
    json_t *all = json_pack("{s:{s:s, s:o}}", route->traits & AN_ROUTE_ASYNC ? "202" : "200", "description", "Success",
                            "content", success_json(route, protocol));
    for (size_t i = 0; i < AN_COUNT(failures); i++) {
        if (failures[i].needs && !(route->traits & failures[i].needs)) continue;
        if (route->traits & failures[i].unless) continue;
        json_t *content = content_json(protocol->error_schema, false);
        all = an_json_put(all, failures[i].status,
                          json_pack("{s:s, s:o}", "description", failures[i].meaning, "content", content));
    }
    return all;
}

static json_t *operation_json(const an_http_route *route, const an_http_protocol *protocol, json_t *components,
                              bool keyed) {
    json_t *all = json_pack("{s:s, s:s, s:o, s:o}", "operationId", route->id, "summary", route->summary, "parameters",
                            parameters_json(route, json_object_get(components, "parameters")), "responses",
                            responses_json(route, protocol));
    if (keyed && !(route->traits & AN_ROUTE_PUBLIC))
        all = an_json_put(all, "security", json_pack("[{s:[]}, {s:[]}]", "bearer", "key"));
    if (!route->request) return all;
    const json_t *schema = json_object_get(json_object_get(components, "schemas"), route->request);
    return an_json_put(all, "requestBody",
                       json_pack("{s:b, s:o}", "required", json_object_get(schema, "required") != NULL, "content",
                                 content_json(route->request, route->traits & AN_ROUTE_BINARY_IN)));
}

static bool add_route(json_t *document, const an_http_route *route, const an_http_protocol *protocol, bool keyed) {
    json_t *paths = json_object_get(document, "paths");
    char method[8] = "";
    for (size_t i = 0; route->method[i]; i++) method[i] = (char)tolower((unsigned char)route->method[i]);
    if (!json_object_get(paths, route->path) && json_object_set_new(paths, route->path, json_object()) != 0)
        return false;
    return json_object_set_new(json_object_get(paths, route->path), method,
                               operation_json(route, protocol, json_object_get(document, "components"), keyed)) == 0;
}

static bool is_required(const json_t *schema, const char *name) {
    const json_t *required = json_object_get(schema, "required");
    for (size_t i = 0; i < json_array_size(required); i++)
        if (strcmp(json_string_value(json_array_get(required, i)), name) == 0) return true;
    return false;
}

/* The objects of a request are those that allow no other fields. In them, null stands for an absent field. */
static bool allow_nulls(json_t *node) {
    const char *name;
    json_t *child, *properties = json_object_get(node, "properties");
    json_object_foreach(node, name, child) {
        if (!allow_nulls(child)) return false;
    }
    if (!json_is_false(json_object_get(node, "additionalProperties"))) return true;
    json_object_foreach(properties, name, child) {
        if (!is_required(node, name) &&
            json_object_set_new(properties, name, json_pack("{s:[O, {s:s}]}", "anyOf", child, "type", "null")) != 0)
            return false;
    }
    return true;
}

static bool merge_files(json_t *document) {
    for (const char *const *file = an_openapi_files; *file; file += 2) {
        json_t *part;
        if (an_json_parse(file[1], strlen(file[1]), 0, &part, &(json_error_t){0}) != ANNEAL_OK) return false;
        int status = json_object_update_recursive(document, part);
        json_decref(part);
        if (status != 0) return false;
    }
    return true;
}

/* False if memory ran out. */
static bool fill(json_t *document, const an_http_routes *table, bool keyed) {
    if (!merge_files(document) || !allow_nulls(document)) return false;
    if (json_object_set_new(json_object_get(document, "info"), "version", json_string(anneal_version())) != 0)
        return false;
    for (const an_http_route *route = table->routes; route->method; route++)
        if (!add_route(document, route, an_router_protocol(table, route->path), keyed)) return false;
    return true;
}

an_code an_openapi_build(const an_http_routes *table, bool keyed, an_buffer *out, an_error *error) {
    json_t *document = json_object();
    bool whole = document && fill(document, table, keyed);
    an_json_write(out, document);
    return whole && !out->failed ? ANNEAL_OK : an_no_memory(error);
}

an_code an_admin_openapi(an_exchange *x) { return an_http_write_text(x, x->server->openapi.data); }
