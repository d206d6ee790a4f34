#include "ir/diagnostics.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { ALWAYS_KEPT = 16 };                    /* errors that push something else out of a full list */
enum { SHOWN_BEFORE = 60, SHOWN_AFTER = 60 }; /* bytes of a line, around the caret */

typedef enum { WARNING, ANE_ERROR, ERROR } level;

static level severity(const an_diagnostic *diagnostic) {
    if (diagnostic->code == ANNEAL_OK) return WARNING;
    return diagnostic->ane_only ? ANE_ERROR : ERROR;
}

/* Drops the last item that matters less than `what`. */
static bool make_way(an_diagnostics *list, const an_diagnostic *what) {
    if (severity(what) == WARNING || (what->ane_only ? list->ane_errors : list->errors) > ALWAYS_KEPT) return false;
    for (size_t end = list->count; end > 0; end--) {
        size_t i = end - 1;
        if (severity(&list->items[i]) >= severity(what)) continue;
        list->count--;
        memmove(&list->items[i], &list->items[i + 1], (list->count - i) * sizeof *list->items);
        return true;
    }
    return false;
}

void an_diagnose_no_memory(an_diagnostics *list) {
    list->errors++;
    list->out_of_memory = true;
}

void an_diagnose(an_diagnostics *list, an_diagnostic what, const char *format, ...) {
    if (what.code == ANNEAL_NO_MEMORY) an_diagnose_no_memory(list);
    if (severity(&what) == ANE_ERROR) list->ane_errors++;
    if (severity(&what) == ERROR) list->errors++;
    if (list->count == AN_MAX_DIAGNOSTICS) {
        list->omitted++;
        if (!make_way(list, &what)) return;
    }
    an_error valid; /* for its repair of UTF-8 */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(valid.message, sizeof valid.message, format, arguments);
    va_end(arguments);
    an_error_set(&valid, what.code, "%s", valid.message);

    const char *function = what.function;
    what.message = an_arena_copy(&list->text, valid.message, strlen(valid.message));
    if (function) what.function = an_arena_copy(&list->text, function, strnlen(function, sizeof valid.message));
    if (what.message && (what.function || !function) &&
        an_reserve(&list->items, &list->capacity, list->count + 1, sizeof what)) {
        list->items[list->count++] = what;
    } else {
        an_diagnose_no_memory(list);
    }
}

/* Adds text with "?" for whatever a terminal would obey instead of showing, and gives its width in columns. */
static size_t add_visible(an_buffer *out, const char *text, size_t length) {
    size_t width = 0;
    for (size_t at = 0; at < length;) {
        utf8proc_int32_t point;
        utf8proc_ssize_t used = utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(length - at), &point);
        utf8proc_category_t category = used > 0 ? utf8proc_category(point) : UTF8PROC_CATEGORY_CC;
        size_t step = used > 0 ? (size_t)used : 1;
        if (category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF) {
            an_buffer_add_text(out, text[at] == '\t' ? " " : "?");
            width++;
        } else {
            an_buffer_add(out, text + at, step);
            width += (size_t)utf8proc_charwidth(point);
        }
        at += step;
    }
    return width;
}

static void add_text(an_buffer *out, const char *text) { (void)add_visible(out, text, strlen(text)); }

static const char *find_line(const an_program *program, uint32_t line, size_t *length) {
    const char *at = program->text, *end = at + program->text_length;
    if (program->text_length >= 3 && memcmp(at, "\xEF\xBB\xBF", 3) == 0) at += 3;
    for (; line > 1; line--) {
        at = memchr(at, '\n', (size_t)(end - at));
        if (!at) return NULL;
        at++;
    }
    const char *stop = memchr(at, '\n', (size_t)(end - at));
    *length = (size_t)((stop ? stop : end) - at);
    if (*length && at[*length - 1] == '\r') *length -= 1;
    return at;
}

/* The start of the character that holds byte `at`. */
static size_t whole_character(const char *line, size_t length, size_t at) {
    for (int i = 0; i < 3 && at > 0 && at < length && (line[at] & 0xC0) == 0x80; i++) at--;
    return at;
}

static void add_excerpt(an_buffer *out, const an_program *program, an_place place) {
    size_t length;
    const char *line = find_line(program, place.line, &length);
    if (!line) return;
    size_t caret = an_min(place.column ? place.column - 1 : 0, length);
    size_t from = caret > SHOWN_BEFORE && length > SHOWN_BEFORE + SHOWN_AFTER ? caret - SHOWN_BEFORE : 0;
    size_t to = an_max(caret, whole_character(line, length, an_min(from + SHOWN_BEFORE + SHOWN_AFTER, length)));
    from = whole_character(line, length, from);
    size_t indent = add_visible(out, "...", from ? 3 : 0);
    indent += add_visible(out, line + from, caret - from);
    (void)add_visible(out, line + caret, to - caret);
    an_buffer_printf(out, "%s\n%*s^\n", to < length ? "..." : "", (int)indent, "");
}

void an_diagnostic_print(const an_diagnostic *diagnostic, const an_program *program, an_buffer *out) {
    const char *path = program ? program->path : NULL;
    an_place place = diagnostic->place;
    if (path) add_text(out, path);
    if (place.line) an_buffer_printf(out, "%s%u:%u", path ? ":" : "", place.line, place.column);
    an_buffer_printf(out, "%s%s: ", path || place.line ? ": " : "", diagnostic->code ? "error" : "warning");
    if (!place.line && diagnostic->function) {
        an_buffer_add_text(out, "function ");
        add_text(out, diagnostic->function);
        an_buffer_add_text(out, ": ");
    }
    add_text(out, diagnostic->message);
    if (diagnostic->rule) an_buffer_printf(out, " [%s]", diagnostic->rule);
    an_buffer_add_text(out, "\n");
    if (place.line && program && program->text) add_excerpt(out, program, place);
    if (diagnostic->consequence) an_buffer_printf(out, "  consequence: %s\n", diagnostic->consequence);
    if (diagnostic->cure) an_buffer_printf(out, "  cure: %s\n", diagnostic->cure);
}

an_code an_diagnostics_result(const an_diagnostics *list, const an_program *program, bool for_ane, an_error *error) {
    if (list->out_of_memory) return an_no_memory(error);
    const an_diagnostic *first = NULL;
    for (size_t i = 0; !first && i < list->count; i++)
        if (severity(&list->items[i]) >= (for_ane ? ANE_ERROR : ERROR)) first = &list->items[i];
    if (!first) return ANNEAL_OK;
    size_t others = list->errors + (for_ane ? list->ane_errors : 0) - 1;
    an_buffer text = {0};
    an_diagnostic_print(first, program, &text);
    if (others) an_buffer_printf(&text, "and %zu more error%s\n", others, others > 1 ? "s" : "");
    an_code code =
        text.failed ? an_no_memory(error) : an_fail(error, first->code, "%.*s", (int)text.length - 1, text.data);
    an_buffer_free(&text);
    return code;
}

void an_diagnostics_free(an_diagnostics *list) {
    free(list->items);
    an_arena_free(&list->text);
    *list = (an_diagnostics){0};
}
