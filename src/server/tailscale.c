/* tailscale.c: whether `tailscale serve` fronts this port, as the tailscale command reports it. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "server/routes.h"

extern char **environ;

static const double PATIENCE = 2, FRESH_FOR = 10; /* seconds */
enum { LONGEST_OUTPUT = 16 << 20 };

/* ---- Asking ---- */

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
    for (size_t i = 0; failure == ENOENT && i < AN_COUNT(places); i++)
        failure = posix_spawnp(child, arguments[0] = places[i], actions, NULL, arguments, variables);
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
    for (double until = an_now() + PATIENCE; an_now() < until && text->length < LONGEST_OUTPUT;) {
        char piece[4096];
        if (poll(&(struct pollfd){.fd = input, .events = POLLIN}, 1, 100) <= 0) continue;
        ssize_t got = read(input, piece, sizeof piece);
        if (got == 0) return !text->failed;
        if (got > 0) an_buffer_add(text, piece, (size_t)got);
    }
    return false;
}

static an_code ask(char **arguments, json_t **out, an_error *error) {
    int ends[2];
    pid_t child = 0;
    an_buffer text = {0};
    if (pipe(ends) != 0) return an_fail_errno(error, errno, "cannot run tailscale");
    int failure = start(arguments, ends[1], &child);
    close(ends[1]);
    bool answered = !failure && collect(ends[0], &text);
    close(ends[0]);
    if (!failure) (void)kill(child, SIGKILL); /* it has said all that it will */
    while (!failure && waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
    answered = answered && text.length &&
               an_json_parse(text.data, text.length, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, out,
                             &(json_error_t){0}) == ANNEAL_OK;
    an_buffer_free(&text);
    if (failure == ENOENT) return an_fail(error, ANNEAL_UNAVAILABLE, "tailscale is not installed");
    if (failure) return an_fail_errno(error, failure, "cannot run tailscale");
    return answered ? ANNEAL_OK
                    : an_fail(error, ANNEAL_IO, "tailscale %s gave no JSON within %g s", arguments[1], PATIENCE);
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
    an_origin origin;
    return an_read_origin(url, &origin) && origin.port == f->own->port &&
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
    an_code code = !state ? an_fail(error, ANNEAL_IO, "tailscale status gave no BackendState")
                   : strcmp(state, "Running") != 0
                       ? an_fail(error, ANNEAL_UNAVAILABLE, "tailscale's state is %.40s", state)
                       : ANNEAL_OK;
    json_decref(answer);
    AN_TRY(code);
    AN_TRY(ask((char *[]){"", "serve", "status", "--json", NULL}, &answer, error));
    search(f, answer);
    json_decref(answer);
    return f->served ? ANNEAL_OK
                     : an_fail(error, ANNEAL_UNAVAILABLE, "tailscale serves nothing from port %d", f->own->port);
}

static json_t *read_status(const an_server_settings *own) {
    finding f = {.own = own};
    an_error error;
    an_code code = find_out(&f, &error);
    bool known = code == ANNEAL_OK || code == ANNEAL_UNAVAILABLE;
    return json_pack("{s:o, s:o, s:s?}", "serves_this_port", known ? json_boolean(f.served) : json_null(), "funnel",
                     known ? json_boolean(f.funnel) : json_null(), "reason", code == ANNEAL_OK ? NULL : error.message);
}

json_t *an_tailscale_status(an_server *server) {
    pthread_mutex_lock(&server->tailscale_lock);
    if (!server->tailscale || an_now() - server->tailscale_read_at > FRESH_FOR) {
        json_decref(server->tailscale);
        server->tailscale = read_status(&server->settings);
        server->tailscale_read_at = an_now();
    }
    json_t *copy = json_deep_copy(server->tailscale);
    pthread_mutex_unlock(&server->tailscale_lock);
    return copy;
}
