#include "cli/mil/port.h"

#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/mil/program.h"
#include "mil/port/port.h"
#include "service/core/reports.h"

typedef struct {
    an_port_options port;
    const char *output;
    bool json;
} settings;

static an_code read_opset(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    int *opset = field;
    if (strcmp(text, "ios16") == 0)
        *opset = 16;
    else if (strcmp(text, "ios18") == 0)
        *opset = 18;
    else if (strcmp(text, "same") == 0)
        *opset = 0;
    else
        return an_fail(error, ANNEAL_INVALID, "expected ios16, ios18 or same");
    return ANNEAL_OK;
}

static an_code read_io(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    *(bool *)field = true;
    return strcmp(text, "fp16") == 0 ? ANNEAL_OK : an_fail(error, ANNEAL_INVALID, "expected fp16");
}

#define FIELD(name) .offset = offsetof(settings, name)

static const an_option porting[] = {
    {"to", "OPSET", "ios16 with program(1.0) (default), ios18 with program(1.3), or same", read_opset,
     FIELD(port.opset)},
    {"io", "fp16", "make fp32 inputs and outputs fp16, and remove their casts", read_io, FIELD(port.fp16_io)},
    {"function", "NAME", "keep only this function, as main", an_option_string, FIELD(port.function)},
    {0},
};

static const an_option writing[] = {
    {"output", "DIR", "write DIR/model.mil, and all weights in DIR/weights/weight.bin", an_option_string,
     FIELD(output)},
    {"json", NULL, "print the inputs, the outputs and the text as one JSON object", an_option_switch, FIELD(json)},
    {0},
};

static void say_lines(const an_buffer *lines) {
    for (size_t at = 0; at < lines->length;) {
        size_t length = strcspn(lines->data + at, "\n");
        an_cli_say("%.*s", (int)length, lines->data + at);
        at += length + 1;
    }
}

static an_code write_out(an_program *program, const settings *s, const an_buffer *notes, an_error *error) {
    an_buffer text = {0};
    an_code code = s->output ? an_mil_write(program, s->output, error) : an_mil_print(program, &text, error);
    if (code == ANNEAL_OK && s->json) code = an_cli_print_json(an_report_port(program, &text, notes), error);
    if (code == ANNEAL_OK && !s->json && text.length) an_cli_write(stdout, text.data, text.length);
    if (code == ANNEAL_OK && !s->json) say_lines(notes);
    an_buffer_free(&text);
    return code;
}

static an_code rewrite(an_invocation *call, bool ports, an_error *error) {
    const settings *s = call->settings;
    if (s->output && !*s->output) return an_command_misuse(call, "--output needs a folder", error);
    an_program *program;
    an_buffer notes = {0};
    an_code code = an_cli_open_program(call->operands[0], s->output != NULL, &program, error);
    if (code == ANNEAL_OK && ports) code = an_mil_port(program, &s->port, &notes, error);
    if (code == ANNEAL_OK) code = write_out(program, s, &notes, error);
    an_buffer_free(&notes);
    an_program_free(program);
    return code;
}

static void set_defaults(void *own) { ((settings *)own)->port.opset = 16; }

static an_code run_port(an_invocation *call, an_error *error) { return rewrite(call, true, error); }

const an_command an_command_mil_port = {
    .name = "port",
    .summary = "rewrite a program for an older or newer system",
    .about = "Rewrites a program in the form that compiles on M1 to M4, or back, and prints it. It lowers what the\n"
             "older opset lacks, or refuses and names the operation.\n" AN_ABOUT_PROGRAM,
    .syntax = {.operands = {"PROGRAM"}, .required = 1, .groups = {{"Options", porting, 0}, {"Output", writing, 0}}},
    .settings_size = sizeof(settings),
    .set_defaults = set_defaults,
    .run = run_port,
};

static an_code run_fmt(an_invocation *call, an_error *error) { return rewrite(call, false, error); }

const an_command an_command_mil_fmt = {
    .name = "fmt",
    .summary = "print a program as MIL text",
    .about = "Prints a program as MIL text, in its own spelling and opset.\n" AN_ABOUT_PROGRAM,
    .syntax = {.operands = {"PROGRAM"}, .required = 1, .groups = {{"Options", writing, 0}}},
    .settings_size = sizeof(settings),
    .run = run_fmt,
};
