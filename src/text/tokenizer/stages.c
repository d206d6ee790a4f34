#include "text/tokenizer/stages.h"

#include <string.h>

enum { MOST_ADDED_BY_TEMPLATE = 64 };

static bool is_absent(const json_t *value) { return !value || json_is_null(value); }

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool has_type(const json_t *stage, const char *type) { return strcmp(text_of(stage, "type"), type) == 0; }

/* Says that `where` + `key` holds `found`, quoting it as JSON. */
static void refuse(an_tokenizer_file *file, const char *where, const char *key, const json_t *found,
                   const char *expected) {
    char text[400] = "missing";
    if (found) {
        memset(text, 0, sizeof text);
        if (json_dumpb(found, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_COMPACT) >= sizeof text)
            (void)snprintf(text + an_min(strlen(text), sizeof text - 4), 4, "...");
    }
    an_tokenizer_problem(file, ANNEAL_UNSUPPORTED, "%s%s is %s, which is not supported; expected %s", where, key, text,
                         expected);
}

static void refuse_stage(an_tokenizer_file *file, const char *where, const json_t *stage, const char *expected) {
    const json_t *type = json_object_get(stage, "type");
    refuse(file, where, "", json_is_string(type) ? type : stage, expected);
}

static bool read_flag(an_tokenizer_file *file, const char *where, const json_t *stage, const char *key, bool absent) {
    const json_t *value = json_object_get(stage, key);
    if (json_is_boolean(value)) return json_is_true(value);
    if (!is_absent(value)) refuse(file, where, key, value, "true or false");
    return absent;
}

static void require_flag(an_tokenizer_file *file, const char *where, const json_t *stage, const char *key, bool absent,
                         bool wanted) {
    const json_t *value = json_object_get(stage, key);
    if (is_absent(value) ? absent != wanted : value != json_boolean(wanted))
        refuse(file, where, key, value, wanted ? "true" : "false");
}

/* Calls `read` on each stage in order, opening Sequences, which keep theirs under `list`. */
static void each_stage(an_tokenizer_file *file, const json_t *stage, const char *list,
                       void (*read)(an_tokenizer_file *file, const json_t *stage, void *state), void *state) {
    const json_t *stages = json_object_get(stage, list);
    if (has_type(stage, "Sequence") && json_is_array(stages)) {
        for (size_t i = 0; i < json_array_size(stages); i++)
            each_stage(file, json_array_get(stages, i), list, read, state);
    } else if (!is_absent(stage)) {
        read(file, stage, state);
    }
}

static bool read_model(an_tokenizer_file *file) {
    const json_t *model = json_object_get(file->root, "model");
    if (!json_is_object(model)) {
        an_tokenizer_problem(file, ANNEAL_INVALID, "found no \"model\" object, expected one of type BPE");
        return false;
    }
    /* Old files name no type; only BPE has merges. */
    if (json_object_get(model, "type") ? !has_type(model, "BPE") : !file->merges.text.bytes) {
        refuse(file, "model.", "type", json_object_get(model, "type"), "BPE");
        return false;
    }
    const json_t *dropout = json_object_get(model, "dropout");
    if (!is_absent(dropout) && !(json_is_number(dropout) && json_number_value(dropout) == 0))
        refuse(file, "model.", "dropout", dropout, "null");
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < AN_COUNT(affixes); i++) {
        const json_t *affix = json_object_get(model, affixes[i]);
        if (!is_absent(affix) && (!json_is_string(affix) || json_string_length(affix)))
            refuse(file, "model.", affixes[i], affix, "null");
    }
    require_flag(file, "model.", model, "byte_fallback", false, false);
    file->tokenizer->ignore_merges = read_flag(file, "model.", model, "ignore_merges", false);
    return true;
}

static void read_normalizer(an_tokenizer_file *file, const json_t *stage, void *state) {
    (void)state;
    if (has_type(stage, "NFC"))
        file->tokenizer->nfc = true;
    else
        refuse_stage(file, "normalizer", stage, "NFC or null");
}

/* ---- The pre-tokenizer ---- */

/* Takes the split's pattern. */
static void add_split(an_tokenizer_file *file, an_split split) {
    an_tokenizer *tokenizer = file->tokenizer;
    if (tokenizer->split_count < AN_MOST_SPLITS) {
        tokenizer->splits[tokenizer->split_count++] = split;
        return;
    }
    an_pcre_free(split.pattern);
    an_tokenizer_problem(file, ANNEAL_LIMIT, "pre_tokenizer has too many stages, expected at most %d", AN_MOST_SPLITS);
}

static an_split_behavior read_behavior(an_tokenizer_file *file, const json_t *stage) {
    static const char *const names[] = {
        [AN_SPLIT_ISOLATED] = "Isolated",
        [AN_SPLIT_REMOVED] = "Removed",
        [AN_SPLIT_CONTIGUOUS] = "Contiguous",
        [AN_SPLIT_MERGED_WITH_PREVIOUS] = "MergedWithPrevious",
        [AN_SPLIT_MERGED_WITH_NEXT] = "MergedWithNext",
    };
    for (size_t i = 0; i < AN_COUNT(names); i++)
        if (strcmp(text_of(stage, "behavior"), names[i]) == 0) return (an_split_behavior)i;
    refuse(file, "pre_tokenizer Split: ", "behavior", json_object_get(stage, "behavior"),
           "Isolated, Removed, Contiguous, MergedWithPrevious or MergedWithNext");
    return AN_SPLIT_ISOLATED;
}

static an_pcre *compile_pattern(an_tokenizer_file *file, const json_t *pattern) {
    const json_t *regex = json_object_get(pattern, "Regex"), *text = regex ? regex : json_object_get(pattern, "String");
    if (!json_string_length(text)) {
        refuse(file, "pre_tokenizer Split: ", "pattern", pattern, "a Regex or a String that is not empty");
        return NULL;
    }
    an_pcre *compiled;
    an_error error;
    an_code code = an_pcre_new(json_string_value(text), json_string_length(text), !regex, &compiled, &error);
    if (code == ANNEAL_NO_MEMORY)
        an_tokenizer_no_memory(file);
    else if (code != ANNEAL_OK)
        an_tokenizer_problem(file, code, "pre_tokenizer Split: the pattern \"%.60s%s\": %s", json_string_value(text),
                             json_string_length(text) > 60 ? "..." : "", error.message);
    return compiled;
}

static void read_split(an_tokenizer_file *file, const json_t *stage) {
    const json_t *pattern = json_object_get(stage, "pattern");
    an_split split = {.behavior = read_behavior(file, stage)};
    split.invert = read_flag(file, "pre_tokenizer Split: ", stage, "invert", false);
    /* A scanner's pattern leaves nothing between its matches, so it changes nothing to remove what lies there. */
    bool keeps_each_match = split.behavior == AN_SPLIT_ISOLATED || (split.behavior == AN_SPLIT_REMOVED && split.invert);
    if (keeps_each_match) split.scanner = an_piece_scanner_find(text_of(pattern, "Regex"));
    if (!split.scanner) split.pattern = compile_pattern(file, pattern);
    add_split(file, split);
}

/* How far the pre-tokenizer has been read. */
typedef enum { SPLITTING, BYTE_LEVEL, REFUSED } progress;
static const char pre_tokenizers[] = "ByteLevel, after any Digits and Split";

static void read_pre_tokenizer(an_tokenizer_file *file, const json_t *stage, void *state) {
    progress *last = state;
    if (*last == SPLITTING && has_type(stage, "Digits")) {
        require_flag(file, "pre_tokenizer Digits: ", stage, "individual_digits", false, true);
        add_split(file, (an_split){.scanner = an_piece_scanner_digits()});
    } else if (*last == SPLITTING && has_type(stage, "Split")) {
        read_split(file, stage);
    } else if (*last == SPLITTING && has_type(stage, "ByteLevel")) {
        require_flag(file, "pre_tokenizer ByteLevel: ", stage, "add_prefix_space", true, false);
        if (read_flag(file, "pre_tokenizer ByteLevel: ", stage, "use_regex", true))
            add_split(file, (an_split){.scanner = an_piece_scanner_gpt2()});
        *last = BYTE_LEVEL;
    } else if (*last != REFUSED) {
        refuse_stage(file, "pre_tokenizer", stage, pre_tokenizers);
        *last = REFUSED;
    }
}

/* ---- The stages after the model ---- */

static bool add_special_ids(an_tokenizer_file *file, const json_t *ids, an_tokens *to) {
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);
        if (!json_is_integer(id) || json_integer_value(id) < 0 || json_integer_value(id) >= AN_MOST_TOKENS)
            return false;
        if (to->count == MOST_ADDED_BY_TEMPLATE) return false;
        if (!an_tokens_add(to, (int32_t)json_integer_value(id))) an_tokenizer_no_memory(file);
    }
    return json_is_array(ids);
}

static bool read_template(an_tokenizer_file *file, const json_t *stage) {
    const json_t *items = json_object_get(stage, "single"), *specials = json_object_get(stage, "special_tokens");
    bool after_text = false;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (!after_text && strcmp(text_of(json_object_get(item, "Sequence"), "id"), "A") == 0) {
            after_text = true;
            continue;
        }
        const json_t *special = json_object_get(specials, text_of(json_object_get(item, "SpecialToken"), "id"));
        an_tokens *to = after_text ? &file->tokenizer->after : &file->tokenizer->before;
        if (!add_special_ids(file, json_object_get(special, "ids"), to)) return false;
    }
    return after_text;
}

static void read_post_processor(an_tokenizer_file *file, const json_t *stage, void *state) {
    bool *has_template = state;
    if (!*has_template && has_type(stage, "TemplateProcessing")) {
        *has_template = true;
        if (!read_template(file, stage))
            refuse(file, "post_processor TemplateProcessing: ", "single", json_object_get(stage, "single"),
                   "sequence A once, with at most 64 ids from special_tokens on either side");
    } else if (!has_type(stage, "ByteLevel")) { /* which changes only offsets */
        refuse_stage(file, "post_processor", stage, "ByteLevel, one TemplateProcessing or null");
    }
}

static void read_decoder(an_tokenizer_file *file, const json_t *stage, void *state) {
    size_t *count = state;
    *count += 1;
    if (*count > 1 || !has_type(stage, "ByteLevel")) refuse_stage(file, "decoder", stage, "ByteLevel alone");
}

/* Training scripts leave these behind. transformers also applies them only when asked to. */
static void warn_of_batch_settings(an_tokenizer_file *file) {
    static const char *const keys[] = {"truncation", "padding"};
    for (size_t i = 0; i < AN_COUNT(keys); i++)
        if (!is_absent(json_object_get(file->root, keys[i])))
            an_tokenizer_problem(file, ANNEAL_OK, "%s is set, expected null; it is not applied", keys[i]);
}

bool an_tokenizer_read_stages(an_tokenizer_file *file) {
    if (!read_model(file)) return false;
    each_stage(file, json_object_get(file->root, "normalizer"), "normalizers", read_normalizer, NULL);

    const json_t *pre_tokenizer = json_object_get(file->root, "pre_tokenizer");
    progress last = SPLITTING;
    each_stage(file, pre_tokenizer, "pretokenizers", read_pre_tokenizer, &last);
    if (last == SPLITTING) refuse(file, "pre_tokenizer", "", pre_tokenizer, pre_tokenizers);

    bool has_template = false;
    each_stage(file, json_object_get(file->root, "post_processor"), "processors", read_post_processor, &has_template);

    const json_t *decoder = json_object_get(file->root, "decoder");
    size_t decoders = 0;
    each_stage(file, decoder, "decoders", read_decoder, &decoders);
    if (!decoders) refuse(file, "decoder", "", decoder, "ByteLevel");

    warn_of_batch_settings(file);
    return last == BYTE_LEVEL;
}
