#include "server/http/reply.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/assert.h"

void an_http_add_header(an_exchange *x, const char *name, const char *format, ...) {
    if (x->header_count == AN_COUNT(x->headers)) {
        x->reply.failed = true;
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(x->headers[x->header_count].value, sizeof x->headers->value, format, arguments);
    va_end(arguments);
    x->headers[x->header_count].name = name;
    x->header_count++;
}

an_code an_http_write_json(an_exchange *x, json_t *value) {
    an_json_write(&x->reply, value);
    return ANNEAL_OK;
}

void an_http_write_open(an_exchange *x, json_t *object) {
    an_json_write(&x->reply, object);
    if (x->reply.failed) return;
    AN_ASSERT(x->reply.data[x->reply.length - 1] == '}');
    x->reply.length--;
}

void an_http_write_comma(an_exchange *x) {
    if (x->reply.failed) return;
    AN_ASSERT(x->reply.length > 0);
    if (!strchr("[{", x->reply.data[x->reply.length - 1])) an_http_write_text(x, ",");
}

void an_http_write_event(an_exchange *x, const char *name, json_t *data) {
    if (name) an_buffer_printf(&x->reply, "event: %s\n", name);
    an_http_write_text(x, "data: ");
    an_http_write_json(x, data);
    an_http_write_text(x, "\n\n");
}
