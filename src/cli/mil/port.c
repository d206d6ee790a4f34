/* port.c: anneal mil port, and anneal mil fmt, which is a port that changes nothing. */
#include "mil/port.h"

#include "cli/mil/mil.h"

typedef struct {
    an_port_options port;
    const char *output;
    bool json;
} settings;

static an_code read_opset(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    if (!an_is_among(text, "ios16 ios18 same")) return an_fail(error, ANNEAL_INVALID, "expected ios16, ios18 or same");
    *(int *)field = text[0] == 's' ? 0 : text[4] == '6' ? 16 : 18;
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
    {"function", "NAME", "keep only this function, as main", an_read_string, FIELD(port.function)},
    {0},
};

static const an_option writing[] = {
    {"output", "DIR", "write DIR/model.mil, and all weights in DIR/weights/weight.bin", an_read_string, FIELD(output)},
    {"json", NULL, "print the inputs, the outputs and the text as one JSON object", an_read_switch, FIELD(json)},
    {0},
};

static an_code write_out(an_program *program, const settings *s, const an_buffer *notes, an_error *error) {
    an_buffer text = {0};
    an_code code = s->output ? an_mil_write(program, s->output, error) : an_mil_print(program, &text, error);
    if (code == ANNEAL_OK && s->json) code = an_print_json(an_port_json(program, &text, notes), error);
    if (code == ANNEAL_OK && !s->json && text.length) an_write_text(stdout, text.data, text.length);
    for (size_t at = 0, length; code == ANNEAL_OK && !s->json && at < notes->length; at += length + 1)
        an_say("%.*s", (int)(length = strcspn(notes->data + at, "\n")), notes->data + at);
    an_buffer_free(&text);
    return code;
}

static int rewrite(const an_syntax *syntax, char **arguments, const settings *s, bool ports) {
    const char *path;
    int status;
    if (!an_parse_arguments(syntax, arguments, &path, &status)) return status;
    if (s->output && !*s->output) return an_usage_error(syntax->command, "--output needs a folder");
    an_error error;
    an_program *program;
    an_buffer notes = {0};
    an_code code = an_open_program(path, s->output != NULL, &program, &error);
    if (code == ANNEAL_OK && ports) code = an_mil_port(program, &s->port, &notes, &error);
    if (code == ANNEAL_OK) code = write_out(program, s, &notes, &error);
    an_buffer_free(&notes);
    an_program_free(program);
    return an_exit_status(code, &error);
}

int an_mil_port_main(char **arguments) {
    settings s = {.port.opset = 16};
    const an_syntax syntax = {
        .command = "mil port",
        .about =
            "Rewrites a program in the form that compiles on M1 to M4, or back, and prints it. It lowers what the\n"
            "older opset lacks, or refuses and names the operation.\n" AN_ABOUT_PROGRAM,
        .operands = {"PROGRAM"},
        .required = 1,
        .groups = {{"Options", porting, &s}, {"Output", writing, &s}},
    };
    return rewrite(&syntax, arguments, &s, true);
}

int an_mil_fmt_main(char **arguments) {
    settings s = {0};
    const an_syntax syntax = {
        .command = "mil fmt",
        .about = "Prints a program as MIL text, in its own spelling and opset.\n" AN_ABOUT_PROGRAM,
        .operands = {"PROGRAM"},
        .required = 1,
        .groups = {{"Options", writing, &s}},
    };
    return rewrite(&syntax, arguments, &s, false);
}
