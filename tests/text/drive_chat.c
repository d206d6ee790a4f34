/* drive_chat.c: renders each line of standard input, and answers with a line.
 *
 *   in:  {"template": "...", "variables": {...}, "request": {...}, "think": false}
 *   out: {"text": "...", "quoted": "0011...", "in_reasoning": false, "tools_left_out": false}
 *        or {"code": 1, "error": "...", "compiled": true}
 *
 * It works on a thread with a 512 KiB stack, which is what macOS gives to all but the main one. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "text/chat/chat.h"

static void *render(void *job) {
    const json_t *source = json_object_get(job, "template");
    an_chat_template *chat;
    an_prompt prompt = {0};
    an_error error;
    an_code code = an_chat_template_new(json_string_value(source), json_string_length(source),
                                        json_object_get(job, "variables"), &chat, &error);
    bool compiled = code == ANNEAL_OK, think = json_is_true(json_object_get(job, "think"));
    if (compiled) code = an_chat_render(chat, json_object_get(job, "request"), think, &prompt, &error);
    an_chat_template_free(chat);
    if (code != ANNEAL_OK) return json_pack("{si,ss,sb}", "code", code, "error", error.message, "compiled", compiled);
    for (size_t i = 0; i < prompt.length; i++) prompt.quoted[i] += '0';
    json_t *answer =
        json_pack("{ss%,ss%,sb,sb}", "text", prompt.text, prompt.length, "quoted", prompt.quoted, prompt.length,
                  "in_reasoning", prompt.in_reasoning, "tools_left_out", prompt.tools_left_out);
    an_prompt_free(&prompt);
    return answer;
}

static bool answer_line(const char *line, const pthread_attr_t *small_stack) {
    json_t *job = json_loads(line, JSON_ALLOW_NUL, NULL);
    pthread_t thread;
    void *answer = NULL;
    if (job && pthread_create(&thread, small_stack, render, job) == 0) pthread_join(thread, &answer);
    bool answered = answer && json_dumpf(answer, stdout, 0) == 0 && puts("") >= 0 && fflush(stdout) == 0;
    json_decref(answer);
    json_decref(job);
    return answered;
}

int main(void) {
    pthread_attr_t small_stack;
    bool fine = pthread_attr_init(&small_stack) == 0 && pthread_attr_setstacksize(&small_stack, 512 << 10) == 0;
    char *line = NULL;
    size_t capacity = 0;
    while (fine && getline(&line, &capacity, stdin) > 0) fine = answer_line(line, &small_stack);
    free(line);
    return fine ? 0 : 1;
}
