#include "cli/core/syntax.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/core/option.h"

/* ---- Help ---- */

bool an_syntax_asks_for_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static void print_option(const char *name, const char *value, const char *help) {
    enum { HELP_COLUMN = 28 };
    int width = printf("  --%s %s", name, value ? value : "");
    printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", help);
}

void an_syntax_print_help(const an_syntax *syntax, const char *typed, const char *about) {
    printf("Usage: %s", typed);
    for (size_t i = 0; syntax->operands[i]; i++) {
        if (i < syntax->required)
            printf(" %s", syntax->operands[i]);
        else
            printf(" [%s%s]", syntax->operands[i], syntax->repeats ? "..." : "");
    }
    printf(" [OPTIONS]\n\n%s\n", about);
    for (const an_option_group *group = syntax->groups; group->title; group++) {
        printf("\n%s:\n", group->title);
        for (const an_option *option = group->options; option->name; option++)
            print_option(option->name, option->value, option->help);
        if (group == syntax->groups) print_option("help", NULL, "show this");
    }
}

/* ---- Parsing ---- */

typedef struct {
    const an_option *option;
    const char *text;
} given_value;

typedef struct {
    const an_syntax *syntax;
    void *settings;
    char **next;        /* the arguments that are left */
    given_value *given; /* of the options so far that take one value */
    size_t given_count, given_capacity;
} parser;

static void *field_of(const parser *p, const an_option_group *group, const an_option *option) {
    return (char *)p->settings + group->offset + option->offset;
}

static const an_option *find_option(const parser *p, const char *name, size_t length, void **field) {
    for (const an_option_group *group = p->syntax->groups; group->title; group++) {
        for (const an_option *option = group->options; option->name; option++) {
            if (!an_text_is(name, length, option->name)) continue;
            *field = field_of(p, group, option);
            return option;
        }
    }
    return NULL;
}

/* To keep either of two values would drop the other in silence. */
static an_code note_value(parser *p, const an_option *option, const char *text, an_error *error) {
    for (size_t i = 0; i < p->given_count; i++) {
        if (p->given[i].option != option) continue;
        if (strcmp(p->given[i].text, text) == 0) return ANNEAL_OK;
        /* The message quotes neither, since they may be keys. */
        return an_fail(error, ANNEAL_INVALID, "--%s is given twice with different values, and takes only one",
                       option->name);
    }
    if (!an_reserve(&p->given, &p->given_capacity, p->given_count + 1, sizeof *p->given)) return an_no_memory(error);
    p->given[p->given_count++] = (given_value){option, text};
    return ANNEAL_OK;
}

/* Reads the option `word`, and takes the next argument if that is its value. */
static an_code take_option(parser *p, const char *word, an_error *error) {
    size_t length = strcspn(word, "=");
    void *field = NULL;
    const an_option *option = word[1] == '-' ? find_option(p, word + 2, length - 2, &field) : NULL;
    if (!option) return an_fail(error, ANNEAL_INVALID, "unknown option '%.*s'", (int)length, word);
    const char *text = word[length] ? word + length + 1 : NULL;
    if (option->value && !text) {
        if (!*p->next) return an_fail(error, ANNEAL_INVALID, "--%s needs a value", option->name);
        text = *p->next;
        p->next++;
    }
    if (option->value && !option->repeats) AN_TRY(note_value(p, option, text, error));
    an_code code = option->read(option, text, field, error);
    if (code != ANNEAL_OK) an_error_prefix(error, "--%s '%.100s'", option->name, text);
    return code;
}

/* An empty value is read like any other: a key that a script failed to fill in must not pass for no key. */
static an_code read_variable(const an_option *option, const char *text, void *field, an_error *error) {
    if (option->value) return option->read(option, text, field, error);
    if (!*text || an_is_among(text, "0 false no")) return ANNEAL_OK;
    if (an_is_among(text, "1 true yes")) return option->read(option, NULL, field, error);
    return an_fail(error, ANNEAL_INVALID, "expected 1 or 0");
}

static an_code take_variable(const an_option *option, void *field, an_error *error) {
    char name[64];
    (void)snprintf(name, sizeof name, "ANNEAL_%s", option->name);
    for (char *c = name; *c; c++) *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    const char *text = getenv(name);
    if (!text) return ANNEAL_OK;
    an_code code = read_variable(option, text, field, error);
    if (code != ANNEAL_OK) an_error_prefix(error, "%s '%.100s'", name, text);
    return code;
}

static an_code take_environment(const parser *p, an_error *error) {
    for (const an_option_group *group = p->syntax->groups; group->title; group++)
        for (const an_option *option = group->options; option->name; option++)
            AN_TRY(take_variable(option, field_of(p, group, option), error));
    return ANNEAL_OK;
}

/* No option's name holds a space, so a prompt such as "- milk\n- eggs" or "-1 + 2" needs no "--" before it. */
static bool is_option(const char *word) {
    char after_name = word[strcspn(word, "= \n")];
    return word[0] == '-' && word[1] && (after_name == '=' || !after_name);
}

static an_code take_arguments(parser *p, const char **operands, bool *help, an_error *error) {
    const an_syntax *syntax = p->syntax;
    size_t count = 0;
    bool options_ended = false;
    while (*p->next) {
        const char *word = *p->next;
        p->next++;
        if (options_ended || !is_option(word)) {
            if (!syntax->repeats && !syntax->operands[count])
                return an_fail(error, ANNEAL_INVALID,
                               "unexpected argument '%.100s'; put quotes around text with spaces", word);
            operands[count++] = word;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (an_syntax_asks_for_help(word)) {
            *help = true;
            return ANNEAL_OK;
        } else {
            AN_TRY(take_option(p, word, error));
        }
    }
    if (count < syntax->required) return an_fail(error, ANNEAL_INVALID, "%s is missing", syntax->operands[count]);
    return ANNEAL_OK;
}

an_code an_syntax_parse(const an_syntax *syntax, char **arguments, void *settings, const char **operands, bool *help,
                        an_error *error) {
    parser p = {.syntax = syntax, .settings = settings, .next = arguments};
    if (syntax->from_environment) AN_TRY(take_environment(&p, error));
    an_code code = take_arguments(&p, operands, help, error);
    free(p.given);
    return code;
}
