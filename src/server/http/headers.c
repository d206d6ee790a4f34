#include "server/http/headers.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <strings.h>

const char *an_http_header(const an_exchange *x, const char *name) {
    return MHD_lookup_connection_value(x->mhd, MHD_HEADER_KIND, name);
}

typedef struct {
    const char *name, *value;
} header;

static enum MHD_Result keep_last(void *user, enum MHD_ValueKind kind, const char *name, const char *value) {
    (void)kind;
    header *wanted = user;
    if (strcasecmp(name, wanted->name) == 0) wanted->value = value;
    return MHD_YES;
}

const char *an_http_last_header(const an_exchange *x, const char *name) {
    header wanted = {.name = name};
    (void)MHD_get_connection_values(x->mhd, MHD_HEADER_KIND, keep_last, &wanted);
    return wanted.value;
}

an_code an_http_number_header(an_exchange *x, const char *name, bool whole, double *out) {
    const char *text = an_http_header(x, name);
    if (!text) return ANNEAL_OK;
    char *end;
    *out = strtod(text, &end);
    /* strtod would also take hexadecimal, "inf" and "nan". */
    bool is_decimal = end > text && end <= text + strspn(text, whole ? "0123456789" : "0123456789.eE+-");
    bool is_alone = end[strspn(end, " \t")] == '\0';
    if (is_decimal && is_alone && *out >= 0) return ANNEAL_OK;
    return an_malformed(&x->call, name, "it is \"%.40s\", expected a %snumber from 0 up", text, whole ? "whole " : "");
}
