#include "text/jinja/functions.h"

#include <time.h>

#include "text/jinja/collections.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

enum { MAX_RANGE = 100000 }; /* as in Jinja's sandbox */

static jinja_value range(jinja_run *run, const jinja_call *call) {
    int64_t first = an_jinja_integer_argument(run, call, 0, 0), step = an_jinja_integer_argument(run, call, 2, 1);
    int64_t at = call->given[1] ? first : 0, end = an_jinja_integer_argument(run, call, 1, first);
    if (step == 0) return jinja_invalid(run, "a range's step is zero");
    jinja_value numbers = jinja_empty(JINJA_VIEW);
    while ((step > 0 ? at < end : at > end) && jinja_ok(run)) {
        if (numbers.length == MAX_RANGE)
            an_jinja_fail(run, ANNEAL_LIMIT, "a range has more than the limit of %d items", MAX_RANGE);
        an_jinja_push(run, &numbers, jinja_int(at));
        if (__builtin_add_overflow(at, step, &at)) break;
    }
    return numbers;
}

static void add_entries(jinja_run *run, jinja_value dict, jinja_value source) {
    jinja_value entries = source.kind == JINJA_DICT ? an_jinja_entries(run, source) : an_jinja_iterate(run, source);
    for (size_t i = 0; i < entries.length && jinja_ok(run); i++) {
        jinja_value pair = an_jinja_iterate(run, jinja_at(entries, i));
        if (pair.length != 2) an_jinja_fail(run, ANNEAL_INVALID, "a dict is made of pairs, not of %u", pair.length);
        an_jinja_set(run, dict, jinja_at(pair, 0), jinja_at(pair, 1));
    }
}

static jinja_value mapping(jinja_run *run, const jinja_call *call) {
    jinja_value dict = an_jinja_dict(run);
    for (size_t i = 0; i < call->rest.count; i++) {
        const jinja_binding *argument = &call->rest.items[i];
        if (argument->name.length)
            an_jinja_set(run, dict, argument->name, argument->value);
        else if (i == 0)
            add_entries(run, dict, argument->value);
        else
            return jinja_invalid(run, "`%s` takes one argument without a name", call->name);
    }
    if (jinja_ok(run)) dict.kind = (jinja_kind)call->variant;
    return dict;
}

static jinja_value raise_exception(jinja_run *run, const jinja_call *call) {
    jinja_value message = an_jinja_str(run, call->argument[0]);
    return jinja_invalid(run, "%.*s", (int)message.length, jinja_bytes(message));
}

/* ---- Dates: in English, whatever the locale, as Python writes them unless a program asks otherwise ---- */

static bool add_date_word(jinja_run *run, jinja_value *out, const struct tm *now, char letter) {
    static const char *const days[] = {"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"};
    static const char *const months[] = {"January", "February", "March",     "April",   "May",      "June",
                                         "July",    "August",   "September", "October", "November", "December"};
    switch (letter) {
    case 'a': an_jinja_append_bytes(run, out, days[now->tm_wday], 3, 0); return true;
    case 'A': jinja_append_text(run, out, days[now->tm_wday], 0); return true;
    case 'b': an_jinja_append_bytes(run, out, months[now->tm_mon], 3, 0); return true;
    case 'B': jinja_append_text(run, out, months[now->tm_mon], 0); return true;
    case 'p': jinja_append_text(run, out, now->tm_hour < 12 ? "AM" : "PM", 0); return true;
    default: return false;
    }
}

/* The fields that no locale changes are left to the C library. */
static bool add_date_number(jinja_run *run, jinja_value *out, const struct tm *now, char letter, bool padded) {
    char format[] = {'%', letter, '\0'}, text[32];
    if (!letter || !strchr("YymdejHIMSFT%", letter)) return false;
    size_t length = strftime(text, sizeof text, format, now), start = 0;
    while (!padded && start + 1 < length && (text[start] == '0' || text[start] == ' ')) start++;
    an_jinja_append_bytes(run, out, text + start, length - start, 0);
    return true;
}

static jinja_value strftime_now(jinja_run *run, const jinja_call *call) {
    jinja_value format = an_jinja_string_argument(run, call, 0), out = jinja_empty(JINJA_STRING);
    time_t seconds = time(NULL);
    struct tm now;
    if (!localtime_r(&seconds, &now)) return jinja_invalid(run, "the local time is unknown");
    const char *bytes = jinja_bytes(format);
    size_t copied = 0;
    for (size_t at = 0; at + 1 < format.length && jinja_step(run); at++) {
        if (bytes[at] != '%') continue;
        an_jinja_append(run, &out, jinja_part(format, copied, at));
        bool padded = bytes[at + 1] != '-' || at + 2 == format.length;
        at += padded ? 1 : 2;
        if (!add_date_word(run, &out, &now, bytes[at]) && !add_date_number(run, &out, &now, bytes[at], padded))
            return jinja_unsupported(run, "the date field `%%%c` is not supported", bytes[at]);
        copied = at + 1;
    }
    an_jinja_append(run, &out, jinja_part(format, copied, format.length));
    return out;
}

static const jinja_builtin functions[] = {
    {.name = "range", .function = range, .parameters = {"start", "stop", "step"}, .required = 1},
    {.name = "dict", .function = mapping, .variant = JINJA_DICT, .variadic = true},
    {.name = "namespace", .function = mapping, .variant = JINJA_NAMESPACE, .variadic = true},
    {.name = "raise_exception", .function = raise_exception, .parameters = {"message"}, .required = 1},
    {.name = "strftime_now", .function = strftime_now, .parameters = {"format"}, .required = 1},
};

const jinja_builtin *an_jinja_function(jinja_value name) {
    return an_jinja_find_builtin(functions, AN_COUNT(functions), name);
}
