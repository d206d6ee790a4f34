#include "cli/run/run.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/core/command.h"
#include "cli/core/input.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/models/loading.h"
#include "cli/run/answer.h"
#include "cli/run/editor.h"
#include "cli/run/interrupt.h"
#include "text/constraint/grammar_request.h"

enum { PATIENCE_MS = 2000 };

/* The values of an option that may be repeated. */
typedef struct {
    void *items;
    size_t count, capacity;
} list;

typedef struct {
    anneal_load_options load;
    anneal_request request;
    an_answer_options answer;
    const char *system, *schema_file;
    bool raw;
    list stops, biases;
    an_buffer schema, input; /* the texts of the schema's file and of the whole prompt */
} settings;

static an_code append(list *to, const void *item, size_t size, an_error *error) {
    if (!an_reserve(&to->items, &to->capacity, to->count + 1, size)) return an_no_memory(error);
    memcpy((char *)to->items + to->count * size, item, size);
    to->count++;
    return ANNEAL_OK;
}

static an_code read_stop(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    if (!*text) return an_fail(error, ANNEAL_INVALID, "expected some text");
    return append(field, &text, sizeof text, error);
}

static an_code read_bias(const an_option *option, const char *text, void *field, an_error *error) {
    char *end;
    long long id = strtoll(text, &end, 10);
    anneal_logit_bias bias = {.id = (int32_t)id};
    if (end == text || *end != '=' || id < 0 || id > INT32_MAX ||
        an_option_float(option, end + 1, &bias.bias, NULL) != ANNEAL_OK)
        return an_fail(error, ANNEAL_INVALID, "expected a token id and a number up to %g, such as 42=1.5 or 42=-inf",
                       option->high);
    return append(field, &bias, sizeof bias, error);
}

#define FIELD(name) .offset = offsetof(settings, name)

static const an_option run_options[] = {
    {"system", "TEXT", "a system message to put first", an_option_string, FIELD(system)},
    {"raw", NULL, "continue the text as it is, with no chat template", an_option_switch, FIELD(raw)},
    {"think", NULL, "let the model reason first, on standard error", an_option_switch, FIELD(request.think)},
    {"max-tokens", "N", "most tokens in a reply (default: until the context is full)", an_option_int32,
     FIELD(request.max_tokens), 1, INT32_MAX},
    {"stop", "TEXT", "end the reply before this text; may be repeated", read_stop, FIELD(stops), .repeats = true},
    {"json-schema", "FILE", "answer in JSON that meets this schema", an_option_string, FIELD(schema_file)},
    {"closed-schema", NULL, "with it, write no property that the schema does not list", an_option_switch,
     FIELD(request.closed_schema)},
    {"ignore-eos", NULL, "go on past the end token", an_option_switch, FIELD(request.ignore_eos)},
    {"json", NULL, "print the result as one JSON object", an_option_switch, FIELD(answer.json)},
    {"logprobs", "N", "add log-probabilities, with N alternatives, to the JSON", an_option_int32,
     FIELD(request.logprobs), 0, 20},
    {0},
};

static const an_option sampling_options[] = {
    {"temperature", "X", "0 always takes the likeliest token", an_option_float, FIELD(request.temperature), 0, 100},
    {"top-k", "N", "choose among the N likeliest tokens; 0 is off", an_option_int32, FIELD(request.top_k), 0,
     INT32_MAX},
    {"top-p", "X", "choose among the likeliest that add up to X; 1 is off", an_option_float, FIELD(request.top_p), 0,
     1},
    {"min-p", "X", "leave out tokens below X times the likeliest; 0 is off", an_option_float, FIELD(request.min_p), 0,
     1},
    {"repetition-penalty", "X", "scale down tokens in the prompt or reply; 1 is off", an_option_float,
     FIELD(request.repetition_penalty), 0.01, 100},
    {"presence-penalty", "X", "subtract X from tokens already in the reply; -2 to 2", an_option_float,
     FIELD(request.presence_penalty), -2, 2},
    {"frequency-penalty", "X", "subtract X for each time a token is in the reply; -2 to 2", an_option_float,
     FIELD(request.frequency_penalty), -2, 2},
    {"logit-bias", "ID=BIAS", "add BIAS to a token's logit, or -inf to forbid it; may be repeated", read_bias,
     FIELD(biases), -INFINITY, 1e6, .repeats = true},
    {"seed", "N", "the same seed gives the same reply (default: a fresh one)", an_option_int64, FIELD(request.seed), 0,
     INFINITY},
    {0},
};

/* Why the settings cannot all be obeyed, or NULL. */
static const char *find_conflict(const settings *s) {
    if (s->raw && s->system) return "--system needs the chat template, which --raw leaves out";
    if (s->raw && s->request.think) return "--think needs the chat template, which --raw leaves out";
    if (s->request.closed_schema && !s->schema_file) return "--closed-schema needs --json-schema";
    if (s->schema_file && s->stops.count) return "--stop could cut short the JSON that --json-schema asks for";
    if (s->schema_file && s->request.ignore_eos)
        return "--json-schema ends the reply with the JSON, so --ignore-eos cannot apply";
    if (s->request.logprobs >= 0 && !s->answer.json) return "--logprobs needs --json";
    return NULL;
}

/* `first` says that the conversation is empty, so the system message is still to be sent. */
static an_code answer(anneal_model *model, const settings *s, const char *text, bool first, an_error *error) {
    const anneal_message messages[] = {{"system", s->system}, {"user", text}};
    anneal_request request = s->request;
    request.stop = s->stops.items;
    request.stop_count = s->stops.count;
    request.logit_bias = s->biases.items;
    request.logit_bias_count = s->biases.count;
    if (s->raw) {
        request.prompt = text;
    } else {
        request.message_count = first && s->system ? 2 : 1;
        request.messages = messages + AN_COUNT(messages) - request.message_count;
    }
    return an_answer_show(model, &request, &s->answer, error);
}

/* A reply that fails is reported, and the conversation goes on. */
static an_code take_turns(anneal_model *model, const settings *s, an_editor *editor, an_error *error) {
    bool first = true;
    for (;;) {
        const char *text;
        AN_TRY(an_editor_read(editor, &text, error));
        if (!text || strcmp(text, "/exit") == 0) return ANNEAL_OK;
        if (!*text) continue;
        if (strcmp(text, "/reset") == 0) {
            anneal_reset(model);
            first = true;
            an_cli_say("the conversation is forgotten");
            continue;
        }
        an_code code = answer(model, s, text, first, error);
        if (code == ANNEAL_OK)
            first = false;
        else
            an_cli_say("%s%s", error->message, code == ANNEAL_TOO_LONG && !first ? "; /reset makes room" : "");
    }
}

static an_code converse(anneal_model *model, const settings *s, an_error *error) {
    an_editor *editor;
    AN_TRY(an_editor_new(&editor, error));
    an_cli_say("Ctrl-C stops a reply, /reset starts afresh, and Ctrl-D or /exit leaves");
    an_code code = take_turns(model, s, editor, error);
    an_editor_free(editor);
    return code;
}

/* With no prompt, it converses. */
static an_code load_and_run(const char *name, const char *prompt, settings *s, an_error *error) {
    anneal_model *model;
    AN_TRY(an_loading_open(name, s->load, &model, error));
    anneal_info *info;
    an_code code = anneal_describe(model, &info, error);
    if (code == ANNEAL_OK && !s->raw && !info->has_chat_template)
        code = an_fail(error, ANNEAL_UNSUPPORTED, "%s has no chat template; use --raw to continue plain text", name);
    if (code == ANNEAL_OK) {
        s->answer.load_s = info->load_s;
        s->answer.converse = !prompt && !s->raw;
        code = prompt ? answer(model, s, prompt, true, error) : converse(model, s, error);
    }
    anneal_info_free(info);
    anneal_model_free(model);
    return code;
}

static an_code read_schema(const char *path, an_buffer *out, an_error *error) {
    AN_TRY(an_read_text(path, AN_LONGEST_SCHEMA, out, error));
    if (out->length && strlen(out->data) == out->length) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%s: %s", path, out->length ? "it is not UTF-8 text" : "it is empty");
}

/* Whether standard input can be read. nohup and daemons leave it closed or write-only, and `--json-schema /dev/stdin`
 * has used it up. */
static bool has_input(const char *schema_file) {
    int flags = fcntl(STDIN_FILENO, F_GETFL);
    struct stat input, schema;
    if (flags < 0 || (flags & O_ACCMODE) == O_WRONLY || fstat(STDIN_FILENO, &input) != 0) return false;
    return !schema_file || stat(schema_file, &schema) != 0 || schema.st_dev != input.st_dev ||
           schema.st_ino != input.st_ino;
}

/* The piped text, a space and then the question, as `ollama run` joins them. `question` may be NULL. */
static an_code read_prompt(const char *question, an_buffer *out, an_error *error) {
    if (question && poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, PATIENCE_MS) == 0)
        an_cli_say("waiting for standard input, to put before PROMPT; if there is none, add </dev/null");
    AN_TRY(an_cli_read_input_string(out, error));
    if (question && *question && out->length) an_buffer_add_text(out, " ");
    if (question) an_buffer_add_text(out, question);
    return out->failed ? an_no_memory(error) : ANNEAL_OK;
}

static void set_defaults(void *own) {
    *(settings *)own = (settings){.load = anneal_load_defaults(), .request = anneal_request_defaults()};
}

static void free_settings(void *own) {
    settings *s = own;
    free(s->stops.items);
    free(s->biases.items);
    an_buffer_free(&s->schema);
    an_buffer_free(&s->input);
}

static an_code run(an_invocation *call, an_error *error) {
    settings *s = call->settings;
    const char *conflict = find_conflict(s);
    if (conflict) return an_command_misuse(call, conflict, error);
    if (s->schema_file) AN_TRY(read_schema(s->schema_file, &s->schema, error));
    s->request.json_schema = s->schema.data;
    const char *prompt = call->operands[1];
    if (!isatty(STDIN_FILENO) && (!prompt || has_input(s->schema_file))) {
        AN_TRY(read_prompt(prompt, &s->input, error));
        prompt = s->input.data;
    }
    if (prompt && !*prompt)
        return an_command_misuse(call, "the prompt is empty: give PROMPT, pipe text in, or chat on a terminal", error);
    an_code code = load_and_run(call->operands[0], prompt, s, error);
    /* Ending by the signal lets a calling script stop too. */
    if (prompt && an_interrupt_seen()) (void)raise(SIGINT);
    return code;
}

const an_command an_command_run = {
    .name = "run",
    .summary = "answer a prompt, or chat on a terminal",
    .about = "Answers PROMPT, after any piped input, or chats on a terminal. In a script, add "
             "</dev/null.\n" AN_ABOUT_MODEL,
    .syntax = {.operands = {"MODEL", "PROMPT"},
               .required = 1,
               .groups = {{"Options", run_options, 0},
                          {"Sampling (by default as in the model's generation_config.json)", sampling_options, 0},
                          {"Loading", an_loading_options, offsetof(settings, load)}}},
    .settings_size = sizeof(settings),
    .set_defaults = set_defaults,
    .free_settings = free_settings,
    .run = run,
};
