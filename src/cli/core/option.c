#include "cli/core/option.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/assert.h"

an_code an_option_switch(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    if (text) return an_fail(error, ANNEAL_INVALID, "expected no value");
    *(bool *)field = true;
    return ANNEAL_OK;
}

an_code an_option_string(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    (void)error;
    *(const char **)field = text;
    return ANNEAL_OK;
}

an_code an_option_int64(const an_option *option, const char *text, void *field, an_error *error) {
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    int64_t low = (int64_t)option->low;
    int64_t high = option->high < (double)INT64_MAX ? (int64_t)option->high : INT64_MAX;
    if (end == text || *end || errno || value < low || value > high)
        return an_fail(error, ANNEAL_INVALID, "expected a whole number from %" PRId64 " to %" PRId64, low, high);
    *(int64_t *)field = value;
    return ANNEAL_OK;
}

an_code an_option_int32(const an_option *option, const char *text, void *field, an_error *error) {
    AN_ASSERT(option->low >= INT32_MIN && option->high <= INT32_MAX);
    int64_t value;
    AN_TRY(an_option_int64(option, text, &value, error));
    *(int32_t *)field = (int32_t)value;
    return ANNEAL_OK;
}

an_code an_option_float(const an_option *option, const char *text, void *field, an_error *error) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || isnan(value) || value < option->low || value > option->high)
        return an_fail(error, ANNEAL_INVALID, "expected a number from %g to %g", option->low, option->high);
    *(float *)field = (float)value;
    return ANNEAL_OK;
}

/* As in GNU tools, K and KiB are 1,024 and KB is 1,000. Gives 0 for an unknown unit. */
static double unit_bytes(const char *unit) {
    static const char *const units[][3] = {
        {"", "", "B"}, {"K", "KiB", "KB"}, {"M", "MiB", "MB"}, {"G", "GiB", "GB"}, {"T", "TiB", "TB"}};
    for (size_t power = 0; power < AN_COUNT(units); power++)
        for (size_t form = 0; form < 3; form++)
            if (strcasecmp(unit, units[power][form]) == 0) return pow(form == 2 ? 1000 : 1024, (double)power);
    return 0;
}

an_code an_option_bytes(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    char *unit;
    double bytes = strtod(text, &unit);
    bytes *= unit_bytes(unit);
    if (isnan(bytes) || bytes < 1 || bytes >= (double)INT64_MAX)
        return an_fail(error, ANNEAL_INVALID, "expected a size such as 800M or 1.5G");
    *(uint64_t *)field = (uint64_t)bytes;
    return ANNEAL_OK;
}
