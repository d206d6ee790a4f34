#include "model/markers.h"

#include <stdlib.h>
#include <string.h>

#include "text/chat/markers.h"

enum { MAX_END_IDS = 256 /* in one file */ };

static const struct {
    const char *key;
    bool needed; /* it reaches prompts or ends replies; the others only pad and mask in training */
} named_tokens[] = {{"bos_token", true},  {"eos_token", true},  {"unk_token", false}, {"pad_token", false},
                    {"sep_token", false}, {"cls_token", false}, {"mask_token", false}};

typedef struct {
    const an_folder_settings *settings;
    an_problems *problems;
    an_folder *folder;
    /* The code for an unusual marker. Qwen's are fixed, so there it is an error. Fine-tuned Llamas vary, so there it
     * is a warning. */
    an_code oddity;
} checker;

static const an_fields *holder(const an_folder_settings *settings, const char *key) {
    return json_object_get(settings->tokenizer.object, key) ? &settings->tokenizer : &settings->special_tokens;
}

/* A token is written as its text, or as an object with the text under "content". */
static json_t *token_text(json_t *token) {
    json_t *text = json_is_object(token) ? json_object_get(token, "content") : token;
    return json_is_string(text) ? text : NULL;
}

json_t *an_folder_marker_variables(const an_folder_settings *settings) {
    json_t *variables = json_object();
    for (size_t i = 0; i < AN_COUNT(named_tokens); i++) {
        const char *key = named_tokens[i].key;
        json_t *text = token_text(an_field(holder(settings, key), key));
        if (!text || json_object_set(variables, key, text) == 0) continue;
        json_decref(variables);
        variables = NULL;
        break;
    }
    if (!variables) an_problems_add(settings->tokenizer.problems, ANNEAL_NO_MEMORY, "", "out of memory");
    return variables;
}

static bool is_end(const an_folder *folder, int32_t id) {
    for (size_t i = 0; i < folder->end_token_count; i++)
        if (folder->end_tokens[i] == id) return true;
    return false;
}

static void add_end(an_folder *folder, int32_t id) {
    if (!is_end(folder, id)) folder->end_tokens[folder->end_token_count++] = id;
}

static void add_configured_end(const checker *c, const char *file, const char *key, int32_t id) {
    if (!is_end(c->folder, id) && !an_tokenizer_is_special(c->folder->tokenizer, id)) {
        size_t length;
        const char *text = an_tokenizer_bytes(c->folder->tokenizer, id, &length);
        an_problems_add(c->problems, c->oddity, file,
                        "%s names the ordinary token %d, \"%.*s\", expected a special token", key, id,
                        (int)an_min(length, 100), text);
    }
    add_end(c->folder, id);
}

static void read_end_ids(const checker *c, const an_fields *fields) {
    const json_t *value = an_field(fields, "eos_token_id");
    size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
    if (count > MAX_END_IDS) {
        an_field_wrong(fields, ANNEAL_LIMIT, "eos_token_id", "at most %d ids", MAX_END_IDS);
        return;
    }
    int32_t last = an_tokenizer_size(c->folder->tokenizer) - 1;
    for (size_t i = 0; i < count; i++) {
        const json_t *id = json_is_array(value) ? json_array_get(value, i) : value;
        if (an_json_is_int(id, 0, last)) {
            add_configured_end(c, fields->file, "eos_token_id", (int32_t)json_number_value(id));
            continue;
        }
        an_json_text found = an_json_describe(id);
        an_problems_add(c->problems, ANNEAL_INVALID, fields->file,
                        "eos_token_id has %s, expected an id in tokenizer.json, from 0 to %d", found.text, last);
    }
}

static void read_named_token(const checker *c, const char *key, bool needed) {
    const an_fields *fields = holder(c->settings, key);
    if (!an_field(fields, key)) return;
    const json_t *text = token_text(an_field(fields, key));
    if (!text) {
        an_field_wrong(fields, ANNEAL_INVALID, key, "a string, or an object with one under \"content\"");
        return;
    }
    int32_t id = an_tokenizer_find(c->folder->tokenizer, json_string_value(text));
    if (id < 0) {
        an_json_text found = an_json_describe(text);
        an_problems_add(c->problems, needed ? ANNEAL_INVALID : ANNEAL_OK, fields->file,
                        "%s is %s, expected a token in tokenizer.json", key, found.text);
    } else if (strcmp(key, "eos_token") == 0) {
        if (c->folder->end_token_count && !is_end(c->folder, id))
            an_problems_add(c->problems, ANNEAL_OK, fields->file,
                            "eos_token is token %d, expected among the eos_token_id values; replies end at any of them",
                            id);
        add_configured_end(c, fields->file, key, id);
    }
}

/* tokenizer_config.json repeats the added tokens. One under another id shows that the files do not belong together. */
static void check_repeated_tokens(const checker *c) {
    an_fields repeated = an_field_object(&c->settings->tokenizer, "added_tokens_decoder");
    const char *key;
    json_t *token;
    json_object_foreach(repeated.object, key, token) {
        const json_t *text = token_text(token);
        int32_t id = text ? an_tokenizer_added(c->folder->tokenizer, json_string_value(text)) : -1;
        if (id >= 0 && id == strtol(key, NULL, 10)) continue;
        an_json_text found = an_json_describe(text);
        if (id >= 0)
            an_problems_add(c->problems, ANNEAL_INVALID, repeated.file,
                            "added_tokens_decoder gives %s the id %.20s, expected %d as in tokenizer.json", found.text,
                            key, id);
        else
            an_problems_add(
                c->problems, ANNEAL_OK, repeated.file,
                "added_tokens_decoder.%.20s is %s, expected an added token in tokenizer.json; it stays plain text", key,
                found.text);
    }
}

/* Base models are published with their instruction-tuned sibling's template, and end only documents. */
static bool is_base_model(const an_folder *folder) {
    return folder->end_token_count == 1 && an_markers_end_document(folder->tokenizer, folder->end_tokens[0]);
}

static void check_turn_end(const checker *c, const char *text, int32_t id) {
    if (is_end(c->folder, id)) return;
    bool base = is_base_model(c->folder);
    an_problems_add(c->problems, base ? ANNEAL_OK : ANNEAL_INVALID, "config.json",
                    "eos_token_id lacks %d, expected because the chat template ends turns with %s%s", id, text,
                    base ? "; this looks like a base model, and replies end there too" : "");
    add_end(c->folder, id);
}

static void check_turn_markers(const checker *c, bool chatml, const an_template_text *chat) {
    size_t count;
    const an_turn_marker *turn_markers = an_markers_of_turns(&count);
    for (size_t i = 0; i < count; i++) {
        const char *text = turn_markers[i].text;
        /* Models distilled onto Qwen bring a template and markers of their own. */
        bool wanted = chat->file ? strstr(chat->text.data, text) != NULL : chatml && turn_markers[i].chatml;
        if (!wanted) continue;
        int32_t id = an_tokenizer_added(c->folder->tokenizer, text);
        if (id < 0 || !an_tokenizer_is_special(c->folder->tokenizer, id))
            an_problems_add(c->problems, id < 0 ? ANNEAL_INVALID : c->oddity, "tokenizer.json",
                            "the turn marker %s is %s, expected a special token in added_tokens", text,
                            id < 0 ? "missing" : "not special");
        if (id >= 0 && chat->file && turn_markers[i].ends_turn && c->settings->config.object)
            check_turn_end(c, text, id);
    }
}

void an_folder_read_markers(const an_folder_settings *settings, const an_family *family, const an_template_text *chat,
                            an_folder *folder) {
    bool chatml = family && family->chatml;
    checker c = {settings, settings->config.problems, folder, chatml ? ANNEAL_INVALID : ANNEAL_OK};
    /* Room for two files' ids, eos_token and the markers. */
    size_t marker_count;
    an_markers_of_turns(&marker_count);
    folder->end_tokens = calloc(2 * MAX_END_IDS + 1 + marker_count, sizeof *folder->end_tokens);
    if (!folder->end_tokens) {
        an_problems_add(c.problems, ANNEAL_NO_MEMORY, "", "out of memory");
        return;
    }
    size_t errors = c.problems->errors;
    read_end_ids(&c, &settings->config);
    read_end_ids(&c, &settings->generation);
    for (size_t i = 0; i < AN_COUNT(named_tokens); i++)
        read_named_token(&c, named_tokens[i].key, named_tokens[i].needed);
    if (!folder->end_token_count && c.problems->errors == errors && settings->config.object)
        an_field_wrong(&settings->config, ANNEAL_INVALID, "eos_token_id",
                       "an end token here, in generation_config.json or as tokenizer_config.json's eos_token");
    check_repeated_tokens(&c);
    check_turn_markers(&c, chatml, chat);
}
