/* settings.c: the profile, the faults to inject, and the counts. */
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "double/double.h"

static const struct {
    const char *name, *processor, *system, *build, *words;
} PROFILES[] = {
    {"m4", "Apple M4", "15.5", "24F74", ""},
    {"m1", "Apple M1 Pro", "26.3", "25D125", "mil-dialect,fp32-io-cast"},
    {"m5-macos27", "Apple M5 Max", "27.0.1", "26A301", "multi-weight-file,macos27-errors"},
};

#define WORDS                                                                                                          \
    "m1 m4 m5-macos27 multi-weight-file loaded-program-limit program-weight-ceiling surface-too-small "                \
    "mil-dialect fp32-io-cast matmul-portability dimension-limit blob-count-16 concat-rejected op-argument-form "      \
    "int8-rejected machine-wide-pool transient-compile-failure macos27-errors dense-rows wide-rows no-attributes "     \
    "one-function stale-cache no-route-a no-route-b no-route-c odd-types virtual wrong-numbers new-build "             \
    "on fail fail-from hang hang-ms kill crash"

struct counts counts;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool hanging;

void enter(void) { pthread_mutex_lock(&lock); }
void leave(void) { pthread_mutex_unlock(&lock); }

void violation(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fputs("double: ", stderr);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
    _exit(87);
}

void *allocate(size_t size) {
    void *memory = calloc(1, size + 1);
    if (!memory) violation("out of memory");
    return memory;
}

char *copy_text(const char *text) { return memcpy(allocate(strlen(text)), text, strlen(text) + 1); }

/* ---- Settings ---- */

static const char *chosen(void) {
    const char *list = getenv("ANNEAL_DOUBLE");
    return list ? list : "";
}

static const char *next_item(const char *list) {
    list += strcspn(list, ",");
    return *list ? list + 1 : list;
}

/* What follows the word in a list. */
static const char *find(const char *list, const char *word) {
    for (; *list; list = next_item(list))
        if (an_text_is(list, strcspn(list, ",="), word)) return list + strlen(word);
    return NULL;
}

static size_t profile(void) {
    for (size_t i = 0; i < AN_COUNT(PROFILES); i++)
        if (find(chosen(), PROFILES[i].name)) return i;
    return 0;
}

bool is_set(const char *word) {
    REQUIRE(an_is_among(word, WORDS), "there is no setting named %s", word);
    return find(chosen(), word) || find(PROFILES[profile()].words, word);
}

long setting(const char *word) {
    const char *rest = is_set(word) ? find(chosen(), word) : NULL;
    return rest && *rest == '=' ? strtol(rest + 1, NULL, 10) : 0;
}

int system_value(const char *name, void *to, size_t *size, void *unused, size_t unused_size) {
    REQUIRE(!unused && !unused_size, "sysctlbyname was asked to set %s", name);
    const char *value = strcmp(name, "machdep.cpu.brand_string") == 0 ? PROFILES[profile()].processor
                        : strcmp(name, "kern.osproductversion") == 0  ? PROFILES[profile()].system
                        : strcmp(name, "kern.osversion") == 0         ? PROFILES[profile()].build
                                                                      : NULL;
    if (value == PROFILES[profile()].build && is_set("new-build")) value = "99Z1";
    if (!value || *size <= strlen(value)) return -1;
    *size = strlen(value) + 1;
    memcpy(to, value, *size);
    return 0;
}

/* ---- Faults ---- */

static bool is_watched(const char *name) {
    const char *on = find(chosen(), "on");
    return !on || (*on == '=' && strncmp(name, on + 1, strcspn(on + 1, ",")) == 0);
}

static void hang(void) {
    hanging = true;
    publish();
    leave();
    if (is_set("hang-ms")) usleep(1000 * (useconds_t)setting("hang-ms"));
    while (!is_set("hang-ms")) pause();
    enter();
}

bool fails(const char *name, call_kind kind) {
    if (!is_watched(name)) return false;
    counts.calls++;
    long call = counts.calls;
    if (call == setting("kill")) (void)raise(SIGKILL);
    if (call == setting("crash")) {
        kill(getpid(), SIGABRT);
        pause();
    }
    /* Locking a surface does not wait for the device. */
    if (is_set("hang") && call >= setting("hang") && kind != LOCKING && !hanging) hang();
    bool failing = call == setting("fail") || (is_set("fail-from") && call >= setting("fail-from") && kind != TEARDOWN);
    if (failing) counts.faults++;
    return failing;
}

/* The backend's waits between tries are counted, and not waited. */
int __wrap_nanosleep(const struct timespec *wanted, struct timespec *left);
int __wrap_nanosleep(const struct timespec *wanted, struct timespec *left) {
    (void)left;
    enter();
    counts.waited_ms += 1000 * wanted->tv_sec + wanted->tv_nsec / 1000000;
    leave();
    return usleep(1000);
}

/* ---- Counts ---- */

void publish(void) {
    const char *path = getenv("ANNEAL_DOUBLE_REPORT");
    char text[512];
    const struct counts *c = &counts;
    int length =
        snprintf(text, sizeof text,
                 "{\"calls\": %ld, \"faults\": %ld, \"compiles\": %ld, \"refusals\": %ld, \"evaluations\": %ld, "
                 "\"most_programs\": %ld, \"waited_ms\": %ld, \"objects\": %ld, \"surfaces\": %ld, \"pools\": %ld, "
                 "\"programs\": %ld, \"handles\": %ld}\n",
                 c->calls, c->faults, c->compiles, c->refusals, c->evaluations, c->most_programs, c->waited_ms,
                 c->objects, c->surfaces, c->pools, c->programs, c->handles);
    if (path) REQUIRE(an_write_file(path, text, (size_t)length, NULL) == ANNEAL_OK, "cannot write %s", path);
}

__attribute__((constructor)) static void check_settings(void) {
    for (const char *list = chosen(); *list; list = next_item(list)) {
        char word[64];
        (void)snprintf(word, sizeof word, "%.*s", (int)strcspn(list, ",="), list);
        (void)is_set(word);
    }
}

__attribute__((destructor)) static void check_for_leaks(void) {
    enter();
    publish();
    const struct counts *c = &counts;
    REQUIRE(hanging || !(c->objects || c->surfaces || c->pools || c->programs || c->handles),
            "left behind: %ld objects, %ld surfaces, %ld pools, %ld programs, %ld handles", c->objects, c->surfaces,
            c->pools, c->programs, c->handles);
    leave();
}
