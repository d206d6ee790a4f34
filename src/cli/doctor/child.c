#include "cli/doctor/child.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"

extern char **environ;

static void read_all(int file, an_buffer *out) {
    for (;;) {
        char part[4096];
        ssize_t got = read(file, part, sizeof part);
        if (got < 0 && errno == EINTR) continue;
        if (got <= 0) return;
        an_buffer_add(out, part, (size_t)got);
    }
}

/* Gives an errno value. Whatever the child prints goes to standard error. */
static int run_child(char **command, an_buffer *report, int *status) {
    int ends[2];
    if (pipe(ends) != 0) return errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], AN_DOCTOR_REPORT_FILE);
    pid_t child;
    int failure = posix_spawn(&child, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    read_all(ends[0], report);
    close(ends[0]);
    if (failure) return failure;
    while (waitpid(child, status, 0) < 0 && errno == EINTR) continue;
    return 0;
}

static json_t *why_no_report(int failure, int status) {
    if (failure) return json_sprintf("the check could not start: %s", strerror(failure));
    if (WIFSIGNALED(status)) return json_sprintf("the check crashed: %s", strsignal(WTERMSIG(status)));
    return json_sprintf("the check ended with status %d", WEXITSTATUS(status));
}

json_t *an_doctor_check_in_child(const char *backend, char **arguments) {
    size_t count = 0;
    while (arguments[count]) count++;
    an_own_path self = an_program_path();
    char **command = calloc(count + 5, sizeof *command);
    if (!command) return NULL;
    memcpy(command, (char *[]){self.text, "doctor", "--in-process", (char *)backend}, 4 * sizeof *command);
    memcpy(command + 4, arguments, count * sizeof *command);
    an_buffer text = {0};
    int status = 0;
    int failure = run_child(command, &text, &status);
    json_t *report = NULL;
    if (!failure && status == 0 && text.length)
        (void)an_json_parse(text.data, text.length, 0, &report, &(json_error_t){0});
    an_buffer_free(&text);
    free(command);
    if (report) return report;
    return json_pack("{s:s, s:b, s:[], s:[o]}", "backend", backend, "available", true, "notes", "misses",
                     why_no_report(failure, status));
}
