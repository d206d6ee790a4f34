/* openapi.c: /openapi.json is the files of the folder openapi, merged, with its paths written from the route table, so
 * that none can be left out.
 */
#include "server/routes.h"

extern const char *const an_openapi_files[]; /* CMake embeds them: a name and a text for each, and then NULL */

static json_t *reference(const char *kind, const char *name) {
    return json_pack("{s:s+++}", "$ref", "#/components/", kind, "/", name);
}

static json_t *content_json(const char *schema, bool binary) {
    json_t *content = json_pack("{s:{s:o}}", "application/json", "schema", reference("schemas", schema));
    return binary ? an_json_put(content, "application/octet-stream",
                                json_pack("{s:o}", "schema", reference("schemas", "Bytes")))
                  : content;
}

static json_t *format_json(const char *formats) {
    json_t *names = json_array();
    for (size_t length; *formats; formats += length + (formats[length] == ' '))
        names = an_json_push(names, json_stringn(formats, length = strcspn(formats, " ")));
    return json_pack("{s:s, s:s, s:s, s:{s:s, s:o}}", "name", "format", "in", "query", "description",
                     "How tensors are given; data is base64", "schema", "type", "string", "enum", names);
}

static json_t *parameters_json(const an_route *route, json_t *known) {
    json_t *list = an_json_push(json_array(), reference("parameters", "deadline"));
    for (const char *at = route->path; (at = strchr(at, '{')); at++)
        list =
            an_json_push(list, json_pack("{s:s%, s:s, s:b, s:{s:s, s:i}}", "name", at + 1, strcspn(at + 1, "}"), "in",
                                         "path", "required", true, "schema", "type", "string", "minLength", 1));
    const char *name;
    const json_t *parameter;
    json_object_foreach(known, name, parameter) {
        if (route->query && an_is_among(name, route->query)) list = an_json_push(list, reference("parameters", name));
    }
    if (route->traits & AN_BINARY_IN && route->traits & AN_BINARY_OUT)
        list = an_json_push(list, reference("parameters", "json_length"));
    return route->formats ? an_json_push(list, format_json(route->formats)) : list;
}

static json_t *success_json(const an_route *route) {
    if (!route->response)
        return json_pack("{s:{}, s:{}, s:{}, s:{}}", "text/plain", "text/html", "text/css", "text/javascript");
    json_t *content = content_json(route->response, route->traits & AN_BINARY_OUT);
    if (!(route->traits & AN_STREAMS)) return content;
    return an_json_put(content, an_dialect_of(route->path) == AN_OLLAMA ? "application/x-ndjson" : "text/event-stream",
                       json_object());
}

static json_t *responses_json(const an_route *route) {
    static const struct {
        const char *status, *meaning;
        unsigned needs, unless; /* it needs any one of these traits */
    } failures[] = {
        {"400", "Malformed", 0, 0},
        {"401", "No key, or the wrong one", 0, AN_PUBLIC},
        {"403", "A Host or Origin that is not this server's", 0, 0},
        {"404", "No such id or name", 0, 0},
        {"413", "Past a limit", 0, 0},
        {"422", "Refused by the gate or a compiler, or a broken model", AN_WORKS | AN_CHATS | AN_MAY_REFUSE, 0},
        {"429", "Busy; Retry-After says when to try again", 0, 0},
        {"502", "The device failed, or a worker", AN_WORKS | AN_CHATS, 0},
        {"503", "The backend or Redis is unavailable, or the server is shutting down", 0, 0},
        {"504", "The deadline passed", 0, 0},
    };
    json_t *all = json_pack("{s:{s:s, s:o}}", route->traits & AN_ACCEPTS ? "202" : "200", "description", "Success",
                            "content", success_json(route));
    static const char *const errors[] = {[AN_OPENAI] = "Error",
                                         [AN_KSERVE] = "PlainError",
                                         [AN_ANTHROPIC] = "AnthropicError",
                                         [AN_OLLAMA] = "PlainError"};
    const char *schema = errors[an_dialect_of(route->path)];
    for (size_t i = 0; i < AN_COUNT(failures); i++)
        if ((!failures[i].needs || route->traits & failures[i].needs) && !(route->traits & failures[i].unless))
            all = an_json_put(
                all, failures[i].status,
                json_pack("{s:s, s:o}", "description", failures[i].meaning, "content", content_json(schema, false)));
    return all;
}

static json_t *operation_json(const an_route *route, json_t *components, bool keyed) {
    json_t *all = json_pack("{s:s, s:s, s:o, s:o}", "operationId", route->id, "summary", route->summary, "parameters",
                            parameters_json(route, json_object_get(components, "parameters")), "responses",
                            responses_json(route));
    if (keyed && !(route->traits & AN_PUBLIC))
        all = an_json_put(all, "security", json_pack("[{s:[]}, {s:[]}]", "bearer", "key"));
    if (!route->request) return all;
    const json_t *schema = json_object_get(json_object_get(components, "schemas"), route->request);
    return an_json_put(all, "requestBody",
                       json_pack("{s:b, s:o}", "required", json_object_get(schema, "required") != NULL, "content",
                                 content_json(route->request, route->traits & AN_BINARY_IN)));
}

static bool add_route(json_t *document, const an_route *route, bool keyed) {
    json_t *paths = json_object_get(document, "paths");
    char method[8] = "";
    for (size_t i = 0; route->method[i]; i++) method[i] = (char)(route->method[i] | 0x20);
    if (!json_object_get(paths, route->path) && json_object_set_new(paths, route->path, json_object()) != 0)
        return false;
    return json_object_set_new(json_object_get(paths, route->path), method,
                               operation_json(route, json_object_get(document, "components"), keyed)) == 0;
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
    bool whole = document != NULL;
    for (const char *const *file = an_openapi_files; whole && *file; file += 2) {
        json_t *part;
        whole = an_json_parse(file[1], strlen(file[1]), 0, &part, &(json_error_t){0}) == ANNEAL_OK &&
                json_object_update_recursive(document, part) == 0;
        json_decref(part);
    }
    return whole;
}

an_code an_build_openapi(an_server *server, an_error *error) {
    json_t *document = json_object();
    bool whole = merge_files(document) && allow_nulls(document) &&
                 json_object_set_new(json_object_get(document, "info"), "version", json_string(anneal_version())) == 0;
    for (const an_route *route = an_routes; whole && route->method; route++)
        whole = add_route(document, route, server->settings.api_key);
    an_json_write(&server->openapi, document);
    return whole && !server->openapi.failed ? ANNEAL_OK : an_no_memory(error);
}
