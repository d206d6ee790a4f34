#include "server/admin/tailscale.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "server/http/url.h"

extern char **environ;

static const double TIMEOUT = 2, FRESH_FOR = 10; /* seconds */
enum { LONGEST_OUTPUT = 16 << 20 };

struct an_tailscale {
    const an_server_settings *settings;
    pthread_mutex_t lock; /* over the two below, and held while the command runs */
    json_t *status;       /* NULL until it is first asked for */
    double read_at;
};

/* ---- Running the command ---- */

/* Gives an errno value. Without TAILSCALE_BE_CLI, the Mac app tries to open its window. */
static int spawn(char **arguments, const posix_spawn_file_actions_t *actions, pid_t *child) {
    static char *const places[] = {"tailscale", "/usr/local/bin/tailscale", "/opt/homebrew/bin/tailscale",
                                   "/Applications/Tailscale.app/Contents/MacOS/Tailscale"};
    size_t count = 0;
    while (environ[count]) count++;
    char **variables = calloc(count + 2, sizeof(char *));
    if (!variables) return ENOMEM;
    variables[0] = "TAILSCALE_BE_CLI=1";
    memcpy(variables + 1, environ, count * sizeof(char *));
    int failure = ENOENT;
    for (size_t i = 0; i < AN_COUNT(places); i++) {
        arguments[0] = places[i];
        failure = posix_spawnp(child, places[i], actions, NULL, arguments, variables);
        if (failure != ENOENT) break;
    }
    free(variables);
    return failure;
}

static int start(char **arguments, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure) return failure;
    failure = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!failure) failure = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!failure) failure = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (!failure) failure = spawn(arguments, &actions, child);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* False if it took too long or said too much. */
static bool collect(int input, an_buffer *text) {
    double until = an_now() + TIMEOUT;
    while (an_now() < until && text->length < LONGEST_OUTPUT) {
        char piece[4096];
        if (poll(&(struct pollfd){.fd = input, .events = POLLIN}, 1, 100) <= 0) continue;
        ssize_t got = read(input, piece, sizeof piece);
        if (got == 0) return !text->failed;
        if (got > 0) an_buffer_add(text, piece, (size_t)got);
    }
    return false;
}

/* arguments[0] is filled in with the place where the command is found. */
static an_code ask(char **arguments, json_t **out, an_error *error) {
    int ends[2];
    pid_t child = 0;
    an_buffer text = {0};
    if (pipe(ends) != 0) return an_fail_errno(error, errno, "cannot run tailscale");
    int failure = start(arguments, ends[1], &child);
    close(ends[1]);
    bool answered = !failure && collect(ends[0], &text);
    close(ends[0]);
    if (!failure) {
        (void)kill(child, SIGKILL); /* it has said all that it will */
        while (waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
    }
    answered = answered && text.length &&
               an_json_parse(text.data, text.length, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, out,
                             &(json_error_t){0}) == ANNEAL_OK;
    an_buffer_free(&text);
    if (failure == ENOENT) return an_fail(error, ANNEAL_UNAVAILABLE, "tailscale is not installed");
    if (failure) return an_fail_errno(error, failure, "cannot run tailscale");
    if (answered) return ANNEAL_OK;
    return an_fail(error, ANNEAL_IO, "tailscale %s gave no JSON within %g s", arguments[1], TIMEOUT);
}

/* ---- Reading its answer ---- */

typedef struct {
    const an_server_settings *own;
    bool served, funnel;
} finding;

/* A target is PORT, HOST:PORT or a URL. */
static bool is_this_server(const finding *f, const json_t *target) {
    const char *text = json_string_value(target), *rest = text ? strstr(text, "://") : NULL;
    if (!text) return false;
    char url[300];
    bool is_port = text[0] && !text[strspn(text, "0123456789")];
    (void)snprintf(url, sizeof url, "%s://%s%s", rest && strncmp(text, "https", 5) == 0 ? "https" : "http",
                   is_port ? "localhost:" : "", rest ? rest + 3 : text);
    an_url_origin origin;
    return an_url_read_origin(url, &origin) && origin.port == f->own->port &&
           (an_is_among(origin.host, "localhost 127.0.0.1 [::1]") || strcmp(origin.host, f->own->host) == 0);
}

static void note(finding *f, json_t *config, const char *port) {
    const char *address;
    const json_t *allowed;
    f->served = true;
    json_object_foreach(json_object_get(config, "AllowFunnel"), address, allowed) {
        const char *colon = strrchr(address, ':');
        f->funnel |= json_is_true(allowed) && colon && strcmp(colon + 1, port) == 0;
    }
}

static void search(finding *f, json_t *config) {
    const char *key, *path;
    json_t *entry, *handler;
    json_object_foreach(json_object_get(config, "TCP"), key, entry) {
        if (is_this_server(f, json_object_get(entry, "TCPForward"))) note(f, config, key);
    }
    json_object_foreach(json_object_get(config, "Web"), key, entry) {
        const char *colon = strrchr(key, ':');
        json_object_foreach(json_object_get(entry, "Handlers"), path, handler) {
            if (is_this_server(f, json_object_get(handler, "Proxy"))) note(f, config, colon ? colon + 1 : "");
        }
    }
    json_object_foreach(json_object_get(config, "Foreground"), key, entry) search(f, entry);
    json_object_foreach(json_object_get(config, "Services"), key, entry) search(f, entry);
}

static an_code find_out(finding *f, an_error *error) {
    json_t *answer = NULL;
    AN_TRY(ask((char *[]){"", "status", "--json", NULL}, &answer, error));
    const char *state = json_string_value(json_object_get(answer, "BackendState"));
    an_code code = ANNEAL_OK;
    if (!state)
        code = an_fail(error, ANNEAL_IO, "tailscale status gave no BackendState");
    else if (strcmp(state, "Running") != 0)
        code = an_fail(error, ANNEAL_UNAVAILABLE, "tailscale's state is %.40s", state);
    json_decref(answer);
    AN_TRY(code);
    AN_TRY(ask((char *[]){"", "serve", "status", "--json", NULL}, &answer, error));
    search(f, answer);
    json_decref(answer);
    if (f->served) return ANNEAL_OK;
    return an_fail(error, ANNEAL_UNAVAILABLE, "tailscale serves nothing from port %d", f->own->port);
}

static json_t *read_status(const an_server_settings *own) {
    finding f = {.own = own};
    an_error error;
    an_code code = find_out(&f, &error);
    bool known = code == ANNEAL_OK || code == ANNEAL_UNAVAILABLE;
    return json_pack("{s:o, s:o, s:s?}", "serves_this_port", known ? json_boolean(f.served) : json_null(), "funnel",
                     known ? json_boolean(f.funnel) : json_null(), "reason", code == ANNEAL_OK ? NULL : error.message);
}

/* ---- Interface ---- */

an_code an_tailscale_new(const an_server_settings *settings, an_tailscale **out, an_error *error) {
    *out = malloc(sizeof **out);
    if (!*out) return an_no_memory(error);
    **out = (an_tailscale){.settings = settings, .lock = PTHREAD_MUTEX_INITIALIZER};
    return ANNEAL_OK;
}

void an_tailscale_free(an_tailscale *tailscale) {
    if (!tailscale) return;
    json_decref(tailscale->status);
    pthread_mutex_destroy(&tailscale->lock);
    free(tailscale);
}

json_t *an_tailscale_status(an_tailscale *tailscale) {
    pthread_mutex_lock(&tailscale->lock);
    if (!tailscale->status || an_now() - tailscale->read_at > FRESH_FOR) {
        json_decref(tailscale->status);
        tailscale->status = read_status(tailscale->settings);
        tailscale->read_at = an_now();
    }
    json_t *copy = json_deep_copy(tailscale->status);
    pthread_mutex_unlock(&tailscale->lock);
    return copy;
}
