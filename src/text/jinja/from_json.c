#include "text/jinja/from_json.h"

#include "text/jinja/collections.h"
#include "text/jinja/text.h"

static jinja_value from_object(jinja_run *run, json_t *object, uint32_t origin) {
    jinja_value dict = an_jinja_dict(run);
    for (void *at = json_object_iter(object); at && jinja_ok(run); at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        jinja_value value = an_jinja_from_json(run, json_object_iter_value(at), origin);
        an_jinja_set(run, dict, an_jinja_string(run, key, strlen(key), origin), value);
    }
    return dict;
}

jinja_value an_jinja_from_json(jinja_run *run, const json_t *json, uint32_t origin) {
    if (!an_jinja_enter(run)) return jinja_undefined();
    jinja_value value = jinja_empty(json_is_array(json) ? JINJA_LIST : JINJA_NONE);
    if (json_is_object(json)) value = from_object(run, (json_t *)json, origin);
    if (json_is_string(json)) value = an_jinja_string(run, json_string_value(json), json_string_length(json), origin);
    if (json_is_integer(json)) value = jinja_int(json_integer_value(json));
    if (json_is_real(json)) value = jinja_float(json_real_value(json));
    if (json_is_boolean(json)) value = jinja_bool(json_is_true(json));
    for (size_t i = 0; i < json_array_size(json) && jinja_ok(run); i++)
        an_jinja_push(run, &value, an_jinja_from_json(run, json_array_get(json, i), origin));
    if (value.kind != JINJA_STRING) value.origin = origin;
    jinja_leave(run);
    return value;
}
