#include "cli/run/editor.h"

#include <errno.h>
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

/* Once asked, a terminal brackets what is pasted, so that its newlines can be told from Enter. */
#define BRACKETS_ON "\033[?2004h"
#define BRACKETS_OFF "\033[?2004l"
#define PASTE_START "\033[200~"
#define PASTE_END "\033[201~"

enum { HISTORY_LINES = 1000 };

struct an_editor {
    EditLine *line;
    History *history;
    FILE *screen;
    an_buffer message;
    struct sigaction interrupt; /* as it was before */
    bool dropped;
};

/* libedit throws away characters that the locale lacks, and containers often have no locale at all. */
static void use_utf8(void) {
    static const char *const locales[] = {"", "C.UTF-8", "en_US.UTF-8"};
    for (size_t i = 0; i < AN_COUNT(locales); i++)
        if (setlocale(LC_CTYPE, locales[i]) && strcmp(nl_langinfo(CODESET), "UTF-8") == 0) return;
}

static const char *prompt(EditLine *line) {
    (void)line;
    return "> ";
}

static unsigned char drop_line(EditLine *line, int key) {
    (void)key;
    an_editor *editor;
    el_get(line, EL_CLIENTDATA, &editor);
    editor->dropped = true;
    (void)fputs("^C\n", editor->screen);
    return CC_EOF;
}

static unsigned char take_paste(EditLine *line, int key) {
    (void)key;
    const size_t end_length = strlen(PASTE_END);
    an_buffer text = {0};
    while (!text.failed) {
        char byte;
        if (read(STDIN_FILENO, &byte, 1) != 1) break;
        an_buffer_add(&text, byte == '\r' ? "\n" : &byte, 1);
        if (text.length < end_length || strcmp(text.data + text.length - end_length, PASTE_END) != 0) continue;
        text.data[text.length - end_length] = '\0';
        break;
    }
    bool inserted = text.data && !text.failed && el_insertstr(line, text.data) == 0;
    an_buffer_free(&text);
    return inserted ? CC_REFRESH : CC_ERROR;
}

static void do_nothing(int number) { (void)number; }

/* A second Ctrl-C can land between the end of a reply and the next prompt, and must not end the chat. */
static void survive_interrupts(an_editor *editor) {
    struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    if (editor->interrupt.sa_handler != SIG_IGN) sigaction(SIGINT, &action, NULL);
}

static void configure(an_editor *editor) {
    HistEvent event;
    history(editor->history, &event, H_SETSIZE, HISTORY_LINES);
    history(editor->history, &event, H_SETUNIQUE, 1);
    EditLine *line = editor->line;
    el_set(line, EL_CLIENTDATA, editor);
    el_set(line, EL_EDITOR, "emacs");
    el_set(line, EL_PROMPT, prompt);
    el_set(line, EL_HIST, history, editor->history);
    el_set(line, EL_SIGNAL, 1);
    /* The narrow form of this call leaks its copies of the strings. */
    el_wset(line, EL_ADDFN, L"drop-line", L"Drop the line", drop_line);
    el_wset(line, EL_ADDFN, L"take-paste", L"Insert pasted text", take_paste);
    /* While a line is edited Ctrl-C is a key, not a signal. */
    el_set(line, EL_SETTY, "-d", "-intr", NULL);
    el_set(line, EL_BIND, "^C", "drop-line", NULL);
    el_set(line, EL_BIND, PASTE_START, "take-paste", NULL);
}

an_code an_editor_new(an_editor **out, an_error *error) {
    *out = NULL;
    an_editor *editor = calloc(1, sizeof *editor);
    if (!editor) return an_no_memory(error);
    sigaction(SIGINT, NULL, &editor->interrupt);
    survive_interrupts(editor);
    use_utf8();
    /* Prompts stay out of a file that the replies are sent to. */
    editor->screen = isatty(STDOUT_FILENO) ? stdout : stderr;
    editor->line = el_init("anneal", stdin, editor->screen, stderr);
    editor->history = history_init();
    if (!editor->line || !editor->history) {
        an_editor_free(editor);
        return an_no_memory(error);
    }
    configure(editor);
    *out = editor;
    return ANNEAL_OK;
}

void an_editor_free(an_editor *editor) {
    if (!editor) return;
    if (editor->line) el_end(editor->line);
    if (editor->history) history_end(editor->history);
    sigaction(SIGINT, &editor->interrupt, NULL);
    an_buffer_free(&editor->message);
    free(editor);
}

static void tell_terminal(const an_editor *editor, const char *sequence) {
    if (isatty(fileno(editor->screen))) (void)fputs(sequence, editor->screen);
    (void)fflush(editor->screen);
}

an_code an_editor_read(an_editor *editor, const char **out, an_error *error) {
    int count;
    editor->dropped = false;
    /* Left to itself, libedit shows the prompt a moment before it takes over the keys. */
    el_set(editor->line, EL_PREP_TERM, 1);
    tell_terminal(editor, BRACKETS_ON);
    const char *typed = el_gets(editor->line, &count);
    if (count < 0 && errno == EINTR) editor->dropped = true;
    tell_terminal(editor, BRACKETS_OFF);
    *out = editor->dropped ? "" : NULL;
    if (editor->dropped) return ANNEAL_OK;
    if (!typed) {
        tell_terminal(editor, "\n");
        return ANNEAL_OK;
    }
    size_t length = strlen(typed);
    if (length && typed[length - 1] == '\n') length--;
    an_buffer_free(&editor->message);
    an_buffer_add(&editor->message, typed, length);
    if (editor->message.failed) return an_no_memory(error);
    HistEvent event;
    if (length) history(editor->history, &event, H_ENTER, editor->message.data);
    *out = editor->message.data;
    return ANNEAL_OK;
}
