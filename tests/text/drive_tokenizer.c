/* drive_tokenizer FILE: loads a tokenizer.json for test_tokenizer.py. It prints a JSON line about the load, then
 * answers each request on standard input with another. A request is "VERB LENGTH\n" and that many bytes. */
#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "text/tokenizer/tokenizer.h"

static void print(json_t *value) {
    if (json_dumpf(value, stdout, JSON_COMPACT | JSON_ENCODE_ANY) != 0) abort();
    putchar('\n');
    json_decref(value);
}

static json_t *describe(const an_tokenizer *tokenizer, const an_problems *problems) {
    json_t *list = json_array();
    for (size_t i = 0; i < problems->count; i++) {
        const anneal_problem *problem = &problems->items[i];
        json_array_append_new(list, json_pack("[iss]", problem->code, problem->file, problem->message));
    }
    if (!tokenizer) return json_pack("{so}", "problems", list);
    return json_pack("{sosisi}", "problems", list, "size", an_tokenizer_size(tokenizer), "longest",
                     (int)an_tokenizer_longest(tokenizer));
}

/* With "quoted", the second half of the bytes are the flags of the first. */
static json_t *encode(const an_tokenizer *tokenizer, const char *verb, const char *text, size_t length) {
    an_tokens tokens = {0};
    an_error error;
    an_code code;
    if (strcmp(verb, "raw") == 0)
        code = an_tokenizer_encode_raw(tokenizer, text, length, &tokens, &error);
    else if (strcmp(verb, "quoted") == 0)
        code = an_tokenizer_encode(tokenizer, text, length / 2, (const uint8_t *)text + length / 2, &tokens, &error);
    else
        code = an_tokenizer_encode(tokenizer, text, length, NULL, &tokens, &error);
    json_t *answer = code == ANNEAL_OK ? json_array() : json_pack("{siss}", "code", code, "message", error.message);
    for (size_t i = 0; code == ANNEAL_OK && i < tokens.count; i++)
        json_array_append_new(answer, json_integer(tokens.ids[i]));
    free(tokens.ids);
    return answer;
}

typedef struct {
    const an_tokenizer *tokenizer;
    const char *text;
    size_t length;
} shared_text;

static void *encode_shared(void *user) {
    const shared_text *shared = user;
    return encode(shared->tokenizer, "encode", shared->text, shared->length);
}

/* The answers of several threads that use the tokenizer at once. */
static json_t *encode_on_threads(shared_text shared) {
    pthread_t threads[4];
    for (size_t i = 0; i < AN_COUNT(threads); i++)
        if (pthread_create(&threads[i], NULL, encode_shared, &shared) != 0) abort();
    json_t *answers = json_array();
    for (size_t i = 0; i < AN_COUNT(threads); i++) {
        void *ids;
        if (pthread_join(threads[i], &ids) != 0) abort();
        json_array_append_new(answers, ids);
    }
    return answers;
}

/* [bytes in hex, special] for every id, and for one on either side of them. */
static json_t *list_tokens(const an_tokenizer *tokenizer) {
    json_t *list = json_array();
    for (int32_t id = -1; id <= an_tokenizer_size(tokenizer); id++) {
        size_t length;
        const char *bytes = an_tokenizer_bytes(tokenizer, id, &length);
        an_buffer hex = {0};
        for (size_t i = 0; i < length; i++) an_buffer_printf(&hex, "%02x", (uint8_t)bytes[i]);
        json_array_append_new(list, json_pack("[sb]", length ? hex.data : "", an_tokenizer_is_special(tokenizer, id)));
        an_buffer_free(&hex);
    }
    return list;
}

static json_t *answer(const an_tokenizer *tokenizer, const char *verb, const char *text, size_t length) {
    if (strcmp(verb, "tokens") == 0) return list_tokens(tokenizer);
    if (strcmp(verb, "threads") == 0) return encode_on_threads((shared_text){tokenizer, text, length});
    if (strcmp(verb, "added") != 0 && strcmp(verb, "find") != 0) return encode(tokenizer, verb, text, length);
    char *name = strndup(text, length);
    int32_t id = strcmp(verb, "added") == 0 ? an_tokenizer_added(tokenizer, name) : an_tokenizer_find(tokenizer, name);
    free(name);
    return json_integer(id);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    an_problems problems = {0};
    an_tokenizer *tokenizer = an_tokenizer_load(argv[1], &problems);
    print(describe(tokenizer, &problems));
    an_problems_free(&problems);
    char line[64];
    while (tokenizer && fgets(line, sizeof line, stdin)) {
        char *space = strchr(line, ' ');
        if (!space) abort();
        *space = '\0';
        size_t length = strtoul(space + 1, NULL, 10);
        char *text = malloc(an_max(length, 1)); /* no zero after it, so that a sanitizer sees any read past the end */
        if (!text || fread(text, 1, length, stdin) != length) abort();
        print(answer(tokenizer, line, text, length));
        free(text);
    }
    an_tokenizer_free(tokenizer);
    return 0;
}
