/* load.c: reads tokenizer.json. One pass checks the syntax and finds model.vocab and model.merges, which are nearly all
 * of the file; jansson parses what is left. */
#include "text/tokenizer/load.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "text/tokenizer/stages.h"
#include "text/tokenizer/vocabulary.h"

enum { LARGEST_FILE = 128 << 20, LARGEST_REST = 4 << 20 };

/* In pages, so that the memory goes back to the system. A zero follows the text. */
static an_code read_pages(const an_file *source, an_json_bytes *text, an_error *error) {
    if (source->size > LARGEST_FILE)
        return an_fail(error, ANNEAL_LIMIT, "the file has %" PRIu64 " bytes, expected at most %d", source->size,
                       LARGEST_FILE);
    *text = (an_json_bytes){an_pages_alloc(source->size + 1, true), source->size};
    if (!text->bytes) return an_no_memory(error);
    return an_file_read(source, 0, text->bytes, text->length, error);
}

static bool read_text(an_tokenizer_file *file, const char *path, an_json_bytes *text) {
    an_file *source;
    an_error error;
    an_code code = an_file_open(path, &source, &error);
    if (code == ANNEAL_OK) code = read_pages(source, text, &error);
    an_file_close(source);
    if (code != ANNEAL_OK) an_tokenizer_problem(file, code, "%s", error.message);
    return code == ANNEAL_OK;
}

static bool key_is(an_json_bytes raw, const char *name) {
    char plain[64]; /* enough for our names with every letter escaped */
    if (raw.length > sizeof plain) return false;
    an_json_bytes key = an_json_scan_unescape(raw, plain);
    return key.length == strlen(name) && memcmp(key.bytes, name, key.length) == 0;
}

static void scan_model(an_tokenizer_file *file, an_json_scanner *scanner) {
    an_json_bytes key;
    for (size_t count = 0; an_json_scan_item(scanner, '{', &count) && an_json_scan_key(scanner, &key);) {
        an_json_scan_peek(scanner);
        an_bulk_value value = {.text.bytes = scanner->at};
        value.count = an_json_scan_skip(scanner, 2);
        value.text.length = (size_t)(scanner->at - value.text.bytes);
        if (key_is(key, "vocab")) file->vocab = value;
        if (key_is(key, "merges")) file->merges = value;
    }
}

static void report_syntax(an_tokenizer_file *file, an_json_bytes text, const an_json_scanner *scanner) {
    size_t line = 1;
    const char *line_start = text.bytes;
    for (const char *at = text.bytes; at < scanner->at; at++) {
        if (*at != '\n') continue;
        line++;
        line_start = at + 1;
    }
    char found[32] = "the end of the file";
    uint8_t byte = (uint8_t)*scanner->at;
    if (scanner->at < text.bytes + text.length)
        (void)snprintf(found, sizeof found, byte >= ' ' && byte <= '~' ? "'%c'" : "byte 0x%02X", byte);
    an_tokenizer_problem(file, ANNEAL_INVALID, "not valid JSON at line %zu, column %td: found %s, expected %s", line,
                         scanner->at - line_start + 1, found, scanner->expected);
}

static bool scan_file(an_tokenizer_file *file, an_json_bytes text) {
    an_json_scanner scanner = {.at = text.bytes};
    an_json_bytes key;
    for (size_t count = 0; an_json_scan_item(&scanner, '{', &count) && an_json_scan_key(&scanner, &key);) {
        if (key_is(key, "model") && an_json_scan_peek(&scanner) == '{')
            scan_model(file, &scanner);
        else
            an_json_scan_skip(&scanner, 1);
    }
    an_json_scan_peek(&scanner);
    if (!scanner.expected && scanner.at != text.bytes + text.length) scanner.expected = "the end of the file";
    if (scanner.expected) report_syntax(file, text, &scanner);
    return !scanner.expected;
}

/* The text, with null in place of the vocabulary and the merges. */
static an_buffer without_bulk(const an_tokenizer_file *file, an_json_bytes text) {
    bool swap = file->vocab.text.bytes && file->merges.text.bytes && file->merges.text.bytes < file->vocab.text.bytes;
    an_json_bytes cuts[] = {swap ? file->merges.text : file->vocab.text, swap ? file->vocab.text : file->merges.text};
    an_buffer rest = {0};
    const char *at = text.bytes;
    for (size_t i = 0; i < AN_COUNT(cuts); i++) {
        if (!cuts[i].bytes) continue;
        an_buffer_add(&rest, at, (size_t)(cuts[i].bytes - at));
        an_buffer_add_text(&rest, "null");
        at = cuts[i].bytes + cuts[i].length;
    }
    an_buffer_add(&rest, at, (size_t)(text.bytes + text.length - at));
    return rest;
}

static bool parse_rest(an_tokenizer_file *file, an_json_bytes text) {
    size_t length = text.length - file->vocab.text.length - file->merges.text.length;
    if (length > LARGEST_REST) {
        an_tokenizer_problem(file, ANNEAL_LIMIT,
                             "the file has %zu bytes besides model.vocab and model.merges, expected at most %d", length,
                             LARGEST_REST);
        return false;
    }
    an_buffer rest = without_bulk(file, text);
    json_error_t error = {0};
    an_code code = rest.failed ? ANNEAL_NO_MEMORY
                               : an_json_parse(rest.data, rest.length, JSON_REJECT_DUPLICATES, &file->root, &error);
    an_buffer_free(&rest);
    if (code == ANNEAL_INVALID) an_tokenizer_problem(file, ANNEAL_INVALID, "not valid JSON: %s", error.text);
    if (code == ANNEAL_NO_MEMORY) an_tokenizer_no_memory(file);
    return code == ANNEAL_OK;
}

static void parse(an_tokenizer_file *file, an_json_bytes text) {
    if (strncmp(text.bytes, "\xEF\xBB\xBF", 3) == 0) text = (an_json_bytes){text.bytes + 3, text.length - 3};
    file->length = text.length;
    if (scan_file(file, text) && parse_rest(file, text) && an_tokenizer_read_stages(file))
        an_tokenizer_read_vocabulary(file);
}

void an_tokenizer_read_file(an_tokenizer *tokenizer, const char *path, an_problems *problems) {
    an_tokenizer_file file = {.tokenizer = tokenizer, .problems = problems};
    an_json_bytes text = {0};
    if (read_text(&file, path, &text)) parse(&file, text);
    json_decref(file.root);
    an_pages_free(text.bytes, text.length + 1);
}
