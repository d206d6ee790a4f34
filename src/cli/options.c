#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/commands.h"
#include "cli/console.h"

/* ---- Values ---- */

an_code an_read_switch(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    if (text) return an_fail(error, ANNEAL_INVALID, "expected no value");
    *(bool *)field = true;
    return ANNEAL_OK;
}

an_code an_read_string(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option, (void)error;
    *(const char **)field = text;
    return ANNEAL_OK;
}

an_code an_read_int64(const an_option *option, const char *text, void *field, an_error *error) {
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

an_code an_read_int32(const an_option *option, const char *text, void *field, an_error *error) {
    int64_t value;
    AN_TRY(an_read_int64(option, text, &value, error));
    *(int32_t *)field = (int32_t)value;
    return ANNEAL_OK;
}

an_code an_read_float(const an_option *option, const char *text, void *field, an_error *error) {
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

an_code an_read_bytes(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    char *unit;
    double bytes = strtod(text, &unit);
    bytes *= unit_bytes(unit);
    if (isnan(bytes) || bytes < 1 || bytes >= (double)INT64_MAX)
        return an_fail(error, ANNEAL_INVALID, "expected a size such as 800M or 1.5G");
    *(uint64_t *)field = (uint64_t)bytes;
    return ANNEAL_OK;
}

/* ---- Help ---- */

static void print_option(const char *name, const char *value, const char *help) {
    enum { HELP_COLUMN = 28 };
    int width = printf("  --%s %s", name, value ? value : "");
    printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", help);
}

static void print_help(const an_syntax *syntax) {
    printf("Usage: anneal %s", syntax->command);
    for (size_t i = 0; i < AN_MAX_OPERANDS && syntax->operands[i]; i++)
        printf(i < syntax->required ? " %s" : syntax->repeats ? " [%s...]" : " [%s]", syntax->operands[i]);
    printf(" [OPTIONS]\n\n%s\n", syntax->about);
    for (size_t i = 0; i < AN_MAX_GROUPS && syntax->groups[i].title; i++) {
        printf("\n%s:\n", syntax->groups[i].title);
        for (const an_option *option = syntax->groups[i].options; option->name; option++)
            print_option(option->name, option->value, option->help);
        if (i == 0) print_option("help", NULL, "show this");
    }
}

int an_usage_error(const char *command, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    an_say("%s\nTry 'anneal %s --help'.", message, command);
    return AN_EXIT_USAGE;
}

/* ---- Parsing ---- */

static const an_option *find_option(const an_syntax *syntax, const char *name, size_t length, void **field) {
    for (size_t i = 0; i < AN_MAX_GROUPS && syntax->groups[i].title; i++)
        for (const an_option *option = syntax->groups[i].options; option->name; option++)
            if (strlen(option->name) == length && memcmp(option->name, name, length) == 0) {
                *field = (char *)syntax->groups[i].fields + option->offset;
                return option;
            }
    return NULL;
}

/* Reads the option at `*cursor`, and moves on to its value if that is a separate argument. */
static an_code take_option(const an_syntax *syntax, char ***cursor, an_error *error) {
    const char *word = **cursor;
    size_t length = strcspn(word, "=");
    void *field = NULL;
    const an_option *option = word[1] == '-' ? find_option(syntax, word + 2, length - 2, &field) : NULL;
    if (!option) return an_fail(error, ANNEAL_INVALID, "unknown option '%.*s'", (int)length, word);
    const char *text = word[length] ? word + length + 1 : NULL;
    if (option->value && !text) {
        if (!(*cursor)[1]) return an_fail(error, ANNEAL_INVALID, "--%s needs a value", option->name);
        text = *++*cursor;
    }
    an_code code = option->read(option, text, field, error);
    if (code != ANNEAL_OK) an_error_prefix(error, "--%s '%.100s'", option->name, text);
    return code;
}

/* An empty value is read like any other: a key that a script failed to fill in must not pass for no key. */
static an_code take_variable(const an_option *option, void *field, an_error *error) {
    char name[64];
    (void)snprintf(name, sizeof name, "ANNEAL_%s", option->name);
    for (char *c = name; *c; c++) *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    const char *text = getenv(name);
    if (!text || (!option->value && (!*text || an_is_among(text, "0 false no")))) return ANNEAL_OK;
    an_code code = option->value || an_is_among(text, "1 true yes")
                       ? option->read(option, option->value ? text : NULL, field, error)
                       : an_fail(error, ANNEAL_INVALID, "expected 1 or 0");
    if (code != ANNEAL_OK) an_error_prefix(error, "%s '%.100s'", name, text);
    return code;
}

static an_code take_environment(const an_syntax *syntax, an_error *error) {
    for (size_t i = 0; syntax->from_environment && i < AN_MAX_GROUPS && syntax->groups[i].title; i++)
        for (const an_option *option = syntax->groups[i].options; option->name; option++)
            AN_TRY(take_variable(option, (char *)syntax->groups[i].fields + option->offset, error));
    return ANNEAL_OK;
}

/* No option's name holds a space, so a prompt such as "- milk\n- eggs" or "-1 + 2" needs no "--" before it. */
static bool is_option(const char *word) {
    char after_name = word[strcspn(word, "= \n")];
    return word[0] == '-' && word[1] && (after_name == '=' || !after_name);
}

static an_code parse(const an_syntax *syntax, char **arguments, const char **operands, bool *help, an_error *error) {
    size_t count = 0;
    bool options_ended = false;
    AN_TRY(take_environment(syntax, error));
    for (char **cursor = arguments; *cursor && !*help; cursor++) {
        const char *word = *cursor;
        if (options_ended || !is_option(word)) {
            if (!syntax->repeats && (count == AN_MAX_OPERANDS || !syntax->operands[count]))
                return an_fail(error, ANNEAL_INVALID,
                               "unexpected argument '%.100s'; put quotes around text with spaces", word);
            operands[count++] = word;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            *help = true;
        } else {
            AN_TRY(take_option(syntax, &cursor, error));
        }
    }
    if (!*help && count < syntax->required)
        return an_fail(error, ANNEAL_INVALID, "%s is missing", syntax->operands[count]);
    return ANNEAL_OK;
}

bool an_parse_arguments(const an_syntax *syntax, char **arguments, const char **operands, int *status) {
    an_error error;
    bool help = false;
    *status = AN_EXIT_OK;
    if (parse(syntax, arguments, operands, &help, &error) != ANNEAL_OK)
        *status = an_usage_error(syntax->command, "%s", error.message);
    if (help) print_help(syntax);
    return !help && *status == AN_EXIT_OK;
}
