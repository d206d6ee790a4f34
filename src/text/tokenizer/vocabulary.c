/* vocabulary.c: the file writes each byte as a printable symbol: 33-126, 161-172 and 174-255 stand for themselves, and
 * the other 68 take U+0100 onward. Added tokens are plain text. */
#include "text/tokenizer/vocabulary.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "text/tokenizer/nfc.h"
#include "text/tokenizer/unicode.h"

/* Looking for added tokens costs up to the longest one's length at each byte of the input. */
enum { LONGEST_ADDED = 256, LONGEST_QUOTE = 80 };

/* One mistake can repeat 150,000 times, so each kind is reported once, with a count. */
typedef enum {
    BAD_ENTRY,
    BIG_ID,
    SHARED_ID,
    REPEATED_TOKEN,
    ADDED_OPTION,
    LONG_ADDED,
    BAD_MERGE,
    NO_PART,
    NO_RESULT,
    KINDS
} kind;

typedef struct {
    an_tokenizer_file *file;
    an_bpe *bpe;
    char *scratch; /* as long as the file */
    an_nfc nfc;
    struct {
        size_t count;
        char first[400];
    } faults[KINDS];
} reader;

#define QUOTE(span) (int)an_min((span).length, LONGEST_QUOTE), (span).bytes

AN_PRINTF(3) static void note(reader *in, kind fault, const char *format, ...) {
    in->faults[fault].count++;
    if (in->faults[fault].count > 1) return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(in->faults[fault].first, sizeof in->faults[fault].first, format, arguments);
    va_end(arguments);
}

static void report_faults(const reader *in) {
    for (kind fault = 0; fault < KINDS; fault++) {
        an_code code = fault == ADDED_OPTION ? ANNEAL_UNSUPPORTED : ANNEAL_INVALID;
        if (fault == BIG_ID || fault == LONG_ADDED) code = ANNEAL_LIMIT;
        size_t count = in->faults[fault].count;
        if (count == 1) an_tokenizer_problem(in->file, code, "%s", in->faults[fault].first);
        if (count > 1)
            an_tokenizer_problem(in->file, code, "%s (and %zu more like it)", in->faults[fault].first, count - 1);
    }
}

/* The byte that a two-byte character stands for, or -1. */
static int symbol_byte(uint8_t lead, uint8_t trail) {
    if (lead < 0xC2 || lead > 0xC5 || (trail & 0xC0) != 0x80) return -1;
    int point = (lead & 0x1F) << 6 | (trail & 0x3F), spare = point - 0x100;
    if (spare < 0) return point > 160 && point != 173 ? point : -1;
    if (spare <= 32) return spare;
    if (spare <= 66) return spare - 33 + 127;
    return spare == 67 ? 173 : -1;
}

/* Writes the bytes that the symbols stand for. `bytes` is NULL in the result if one is no symbol. */
static an_json_bytes from_symbols(an_json_bytes symbols, char *to) {
    size_t length = 0;
    for (size_t i = 0; i < symbols.length; i++) {
        int byte = (uint8_t)symbols.bytes[i];
        if (byte < '!' || byte > '~') {
            i++;
            byte = i < symbols.length ? symbol_byte((uint8_t)byte, (uint8_t)symbols.bytes[i]) : -1;
        }
        if (byte < 0) return (an_json_bytes){0};
        to[length++] = (char)byte;
    }
    return (an_json_bytes){to, length};
}

static int32_t find(const reader *in, an_json_bytes bytes) {
    return bytes.bytes ? an_bpe_find(in->bpe, bytes.bytes, bytes.length) : -1;
}

static an_json_bytes bytes_of(const reader *in, int32_t id) {
    return (an_json_bytes){in->bpe->bytes + in->bpe->tokens[id].offset, in->bpe->tokens[id].length};
}

static bool has_bytes(const reader *in, int32_t id, an_json_bytes bytes) {
    an_json_bytes own = bytes_of(in, id);
    return own.length == bytes.length && memcmp(own.bytes, bytes.bytes, bytes.length) == 0;
}

/* `id` is negative if the file has anything but a whole number there. */
static bool check_id(reader *in, an_json_bytes name, long long id) {
    if (id < 0) note(in, BAD_ENTRY, "token \"%.*s\" has no valid id, expected a whole number from 0", QUOTE(name));
    if (id >= AN_MOST_TOKENS)
        note(in, BIG_ID, "token \"%.*s\" has id %lld, expected less than %d", QUOTE(name), id, AN_MOST_TOKENS);
    return id >= 0 && id < AN_MOST_TOKENS;
}

static void note_shared_id(reader *in, an_json_bytes name, int32_t id) {
    note(in, SHARED_ID, "id %d belongs to both \"%.*s\" and \"%.*s\", expected unique ids", id, QUOTE(bytes_of(in, id)),
         QUOTE(name));
}

/* ---- model.vocab ---- */

static long long scan_id(an_json_scanner *scanner) {
    an_json_scan_peek(scanner);
    const char *at = scanner->at;
    an_json_scan_skip(scanner, 0);
    long long id = 0;
    for (; at < scanner->at; at++) {
        if (*at < '0' || *at > '9' || id > INT64_MAX / 100) return -1;
        id = id * 10 + *at - '0';
    }
    return id;
}

static void add_entry(reader *in, an_json_bytes name, int32_t id) {
    an_json_bytes bytes = from_symbols(name, in->scratch);
    if (in->bpe->tokens[id].exists) {
        note_shared_id(in, name, id);
    } else if (bytes.bytes) {
        an_bpe_define(in->bpe, id, bytes.bytes, bytes.length);
        int32_t first = an_bpe_index(in->bpe, id);
        if (first != id)
            note(in, REPEATED_TOKEN, "token \"%.*s\" has ids %d and %d, expected one", QUOTE(name), first, id);
    } else {
        /* Some files list their added tokens here too. No merge can make them, and they decode as written. */
        an_bpe_define(in->bpe, id, name.bytes, name.length);
        if (an_utf8_valid_length(name.bytes, name.length) < name.length)
            note(in, BAD_ENTRY, "token %d is \"%.*s\", expected UTF-8", id, QUOTE(name));
    }
}

static void read_vocab(reader *in) {
    an_json_scanner scanner = {.at = in->file->vocab.text.bytes};
    an_json_bytes name;
    for (size_t count = 0; an_json_scan_item(&scanner, '{', &count) && an_json_scan_key(&scanner, &name);) {
        name = an_json_scan_unescape(name, name.bytes);
        long long id = scan_id(&scanner);
        if (check_id(in, name, id)) add_entry(in, name, (int32_t)id);
    }
}

/* SmolLM2's training text lacked these: six control codes, and lead bytes that no assigned character has. */
static bool is_known_gap(int byte) {
    return byte >= 0xF5 || (byte && strchr("\x04\x06\x13\x14\x16\x1D\xC0\xC1\xF1\xF2", byte));
}

static void check_bytes(reader *in) {
    char list[256 * 3 + 1] = "";
    size_t missing = 0;
    bool known = true;
    for (int byte = 0; byte < 256; byte++) {
        char text = (char)byte;
        in->bpe->byte_ids[byte] = an_bpe_find(in->bpe, &text, 1);
        if (in->bpe->byte_ids[byte] >= 0) continue;
        (void)snprintf(list + 3 * missing, 4, " %02X", byte);
        missing++;
        known = known && is_known_gap(byte);
    }
    if (!missing) return;
    an_tokenizer_problem(in->file, known ? ANNEAL_OK : ANNEAL_INVALID,
                         "the vocabulary has no token for %zu of the 256 bytes (hex%s), expected all%s", missing, list,
                         known ? "; as in the tokenizers library, they are left out of the input" : "");
    const char *unknown = json_string_value(json_object_get(json_object_get(in->file->root, "model"), "unk_token"));
    if (known && unknown)
        an_tokenizer_problem(in->file, ANNEAL_UNSUPPORTED,
                             "model.unk_token is \"%s\", which is not supported while bytes are missing; expected null",
                             unknown);
}

/* ---- added_tokens ---- */

static bool define_added(reader *in, an_json_bytes text, int32_t id) {
    int32_t listed = find(in, from_symbols(text, in->scratch));
    if (listed >= 0 && listed != id) {
        note(in, REPEATED_TOKEN, "added token \"%.*s\" has id %d, expected %d as in model.vocab", QUOTE(text), id,
             listed);
        return false;
    }
    if (!in->bpe->tokens[id].exists) an_bpe_define(in->bpe, id, text.bytes, text.length);
    bool same = listed == id || has_bytes(in, id, text);
    if (!same) note_shared_id(in, text, id);
    return same;
}

static bool check_added(reader *in, const json_t *entry, an_json_bytes text) {
    static const char *const options[] = {"lstrip", "rstrip", "single_word"};
    for (size_t i = 0; i < AN_COUNT(options); i++)
        if (json_is_true(json_object_get(entry, options[i])))
            note(in, ADDED_OPTION, "added token \"%.*s\" has %s true, which is not supported; expected false",
                 QUOTE(text), options[i]);
    if (text.length > LONGEST_ADDED)
        note(in, LONG_ADDED, "added token \"%.*s\" has %zu bytes, expected at most %d", QUOTE(text), text.length,
             LONGEST_ADDED);
    const json_t *id = json_object_get(entry, "id");
    return check_id(in, text, json_is_integer(id) ? json_integer_value(id) : -1);
}

static void add_to_set(an_added_set *set, const char *text, int32_t id) {
    set->tokens[set->count++] = (an_added_token){text, id};
    set->starts[(uint8_t)text[0]] = true;
}

/* Gives false if memory ran out. */
static bool read_added_token(reader *in, const json_t *entry, size_t position) {
    an_tokenizer *tokenizer = in->file->tokenizer;
    const json_t *content = json_object_get(entry, "content");
    an_json_bytes text = {.length = json_string_length(content)};
    if (!text.length) {
        note(in, BAD_ENTRY, "added_tokens[%zu] has no content, expected some text", position);
        return true;
    }
    text.bytes = an_arena_copy(&tokenizer->arena, json_string_value(content), text.length);
    if (!text.bytes) return false;
    int32_t id = (int32_t)json_integer_value(json_object_get(entry, "id"));
    if (!check_added(in, entry, text) || !define_added(in, text, id)) return true;
    in->bpe->tokens[id].special = json_is_true(json_object_get(entry, "special"));
    add_to_set(&tokenizer->added, text.bytes, id);
    if (!json_is_true(json_object_get(entry, "normalized"))) {
        add_to_set(&tokenizer->verbatim, text.bytes, id);
        return true;
    }
    an_quoted_text normal = {text.bytes, NULL, text.length};
    if (tokenizer->nfc && !an_nfc_apply(&in->nfc, &normal)) return false;
    const char *copy = an_arena_copy(&tokenizer->arena, normal.bytes, normal.length);
    if (copy) add_to_set(&tokenizer->in_normal, copy, id);
    return copy != NULL;
}

static int compare_added(const void *a, const void *b) {
    return strcmp(((const an_added_token *)a)->text, ((const an_added_token *)b)->text);
}

static bool read_added(reader *in) {
    an_tokenizer *tokenizer = in->file->tokenizer;
    const json_t *entries = json_object_get(in->file->root, "added_tokens");
    if (entries && !json_is_array(entries)) note(in, BAD_ENTRY, "added_tokens is not an array, expected one");
    an_added_set *sets[] = {&tokenizer->added, &tokenizer->verbatim, &tokenizer->in_normal};
    for (size_t i = 0; i < AN_COUNT(sets); i++) {
        sets[i]->tokens = an_arena_alloc(&tokenizer->arena, json_array_size(entries) * sizeof(an_added_token));
        if (!sets[i]->tokens) return false;
    }
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (!read_added_token(in, json_array_get(entries, i), i)) return false;
    for (size_t i = 0; i < AN_COUNT(sets); i++)
        qsort(sets[i]->tokens, sets[i]->count, sizeof(an_added_token), compare_added);
    const an_added_token *all = tokenizer->added.tokens;
    for (size_t i = 1; i < tokenizer->added.count; i++)
        if (all[i - 1].id != all[i].id && strcmp(all[i - 1].text, all[i].text) == 0)
            note(in, REPEATED_TOKEN, "added token \"%.80s\" has ids %d and %d, expected one", all[i].text,
                 all[i - 1].id, all[i].id);
    return true;
}

/* ---- model.merges ---- */

/* Reads "a b" or ["a", "b"]. */
static bool scan_merge(an_json_scanner *scanner, an_json_bytes parts[2]) {
    if (an_json_scan_peek(scanner) == '"') {
        an_json_scan_string(scanner, &parts[0]);
        an_json_bytes both = an_json_scan_unescape(parts[0], parts[0].bytes);
        char *space = memchr(both.bytes, ' ', both.length);
        if (!space) return false;
        parts[0].length = (size_t)(space - both.bytes);
        parts[1] = (an_json_bytes){space + 1, both.length - parts[0].length - 1};
        return true;
    }
    an_json_scanner pair = *scanner;
    size_t count = 0;
    while (an_json_scan_item(&pair, '[', &count) && count <= 2 && an_json_scan_string(&pair, &parts[count - 1]))
        continue;
    if (pair.expected || count != 2) {
        an_json_scan_skip(scanner, 0);
        return false;
    }
    *scanner = pair;
    for (size_t i = 0; i < 2; i++) parts[i] = an_json_scan_unescape(parts[i], parts[i].bytes);
    return true;
}

/* Vocabularies number their tokens in the order of the merges, so the next id usually saves a search. */
static int32_t find_result(const reader *in, an_json_bytes bytes) {
    const an_bpe *bpe = in->bpe;
    int32_t next = bpe->merge_count ? bpe->merges[bpe->merge_count - 1].result + 1 : 0;
    bool is_next = next < bpe->size && bpe->tokens[next].indexed && has_bytes(in, next, bytes);
    return is_next ? next : find(in, bytes);
}

static void add_merge(reader *in, const an_json_bytes parts[2], size_t position) {
    int32_t ids[2];
    an_json_bytes joined = {in->scratch, 0};
    for (size_t i = 0; i < 2; i++) {
        an_json_bytes bytes = from_symbols(parts[i], joined.bytes + joined.length);
        joined.length += bytes.length;
        ids[i] = find(in, bytes);
        if (ids[i] >= 0) continue;
        note(in, NO_PART, "merge %zu (\"%.*s\" + \"%.*s\") has the part \"%.*s\", expected a token of the vocabulary",
             position, QUOTE(parts[0]), QUOTE(parts[1]), QUOTE(parts[i]));
        return;
    }
    int32_t result = find_result(in, joined);
    if (result >= 0)
        in->bpe->merges[in->bpe->merge_count++] = (an_bpe_pair){ids[0], ids[1], result};
    else
        note(in, NO_RESULT,
             "merge %zu (\"%.*s\" + \"%.*s\") has the result \"%.*s%.*s\", expected a token of the vocabulary",
             position, QUOTE(parts[0]), QUOTE(parts[1]), QUOTE(parts[0]), QUOTE(parts[1]));
}

static void read_merges(reader *in) {
    an_json_scanner scanner = {.at = in->file->merges.text.bytes};
    for (size_t count = 0; an_json_scan_item(&scanner, '[', &count);) {
        an_json_bytes parts[2] = {0};
        /* Files made from a merges.txt may keep its heading. */
        if (count == 1 && an_json_scan_peek(&scanner) == '"' && strncmp(scanner.at, "\"#version", 9) == 0)
            an_json_scan_skip(&scanner, 0);
        else if (scan_merge(&scanner, parts))
            add_merge(in, parts, count - 1);
        else
            note(in, BAD_MERGE, "merge %zu is not a pair, expected \"a b\" or [\"a\", \"b\"]", count - 1);
    }
}

/* ---- The whole ---- */

static void check_contiguous(const reader *in) {
    int32_t gaps = 0, first = 0;
    for (int32_t id = 0; id < in->bpe->size; id++) {
        if (in->bpe->tokens[id].exists) continue;
        if (!gaps) first = id;
        gaps++;
    }
    if (gaps)
        an_tokenizer_problem(in->file, ANNEAL_INVALID,
                             "no token has id %d (%d missing in all), expected contiguous ids from 0 to %d", first,
                             gaps, in->bpe->size - 1);
}

static void check_template_ids(const reader *in, const an_tokens *ids) {
    for (size_t i = 0; i < ids->count; i++)
        if (ids->ids[i] >= in->bpe->size)
            an_tokenizer_problem(in->file, ANNEAL_INVALID, "post_processor adds id %d, expected less than %d",
                                 ids->ids[i], in->bpe->size);
}

static size_t longest_input(const an_tokenizer *tokenizer) {
    size_t longest = 0;
    for (int32_t id = 0; id < tokenizer->bpe.size; id++) longest = an_max(longest, tokenizer->bpe.tokens[id].length);
    for (size_t i = 0; i < tokenizer->added.count; i++)
        longest = an_max(longest, strlen(tokenizer->added.tokens[i].text));
    return tokenizer->nfc ? longest * AN_NFC_SHRINKS_BY : longest;
}

static bool check_bulk(an_tokenizer_file *file, const char *name, an_bulk_value value, char opening, size_t most) {
    if (!value.text.bytes || *value.text.bytes != opening) {
        an_tokenizer_problem(file, ANNEAL_INVALID, "model.%s is %s, expected an %s", name,
                             value.text.bytes ? "of another type" : "missing", opening == '[' ? "array" : "object");
        return false;
    }
    if (value.count > most)
        an_tokenizer_problem(file, ANNEAL_LIMIT, "model.%s has %zu entries, expected at most %zu", name, value.count,
                             most);
    return value.count <= most;
}

static bool read_all(reader *in) {
    an_tokenizer *tokenizer = in->file->tokenizer;
    read_vocab(in);
    /* A token dropped for its id would look absent, and bring a train of false problems. */
    if (!in->faults[BAD_ENTRY].count && !in->faults[BIG_ID].count && !in->faults[SHARED_ID].count) {
        check_bytes(in);
        read_merges(in);
        an_bpe_index_merges(in->bpe);
    }
    if (!read_added(in)) return false;
    report_faults(in);
    check_contiguous(in);
    check_template_ids(in, &tokenizer->before);
    check_template_ids(in, &tokenizer->after);
    tokenizer->longest = longest_input(tokenizer);
    return true;
}

void an_tokenizer_read_vocabulary(an_tokenizer_file *file) {
    bool has_vocab = check_bulk(file, "vocab", file->vocab, '{', AN_MOST_TOKENS);
    if (!check_bulk(file, "merges", file->merges, '[', AN_MOST_MERGES) || !has_vocab) return;
    reader in = {.file = file, .bpe = &file->tokenizer->bpe, .scratch = an_pages_alloc(file->length, false)};
    size_t most_bytes = file->length - file->merges.text.length;
    if (!in.scratch || !an_bpe_init(in.bpe, most_bytes, file->vocab.count, file->merges.count) || !read_all(&in))
        an_tokenizer_no_memory(file);
    an_pages_free(in.scratch, file->length);
    an_nfc_free(&in.nfc);
}
