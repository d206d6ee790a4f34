/* device.c: the state that the device forces on a process: its lock, its count of programs, and what works on it. */
#include "backend/ane/device.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "backend/ane/ane.h"

enum { LOCK_TRIES = 30 }; /* a tenth of a second apart */

an_objc an_apple;

/* `setting_up` is held across calls to the device, so the courier takes only `counting`. */
static pthread_mutex_t setting_up = PTHREAD_MUTEX_INITIALIZER, counting = PTHREAD_MUTEX_INITIALIZER;
static an_record proved;
static size_t holders, programs;
static int lock_file = -1;

const an_route *an_ane_route(char letter) {
    return letter == 'A' ? &an_in_memory_route : letter == 'B' ? &an_client_route : &an_e5rt_route;
}

/* Programs of all processes come from one pool, and two that fill it at once have frozen a machine. */
static an_code lock_machine(int *out, an_error *error) {
    const char *chosen = getenv("ANNEAL_ANE_LOCK"), *path = chosen && *chosen ? chosen : "/tmp/anneal-ane.lock";
    int file = open(path, O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0644);
    if (file < 0) return an_fail_errno(error, errno, path);
    for (int tries = 1; flock(file, LOCK_EX | LOCK_NB) != 0; tries++) {
        if (tries == LOCK_TRIES) {
            close(file);
            return an_fail(error, ANNEAL_UNAVAILABLE, "another process is using the Neural Engine: it holds %s", path);
        }
        nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
    }
    *out = file;
    return ANNEAL_OK;
}

static an_code hold(an_error *error) {
    pthread_mutex_lock(&counting);
    bool first = holders == 0;
    holders += !first;
    pthread_mutex_unlock(&counting);
    if (!first) return ANNEAL_OK;
    int file = -1;
    AN_TRY(lock_machine(&file, error));
    an_sweep_staging();
    pthread_mutex_lock(&counting);
    holders = 1;
    lock_file = file;
    pthread_mutex_unlock(&counting);
    return ANNEAL_OK;
}

void an_ane_leave(void) {
    pthread_mutex_lock(&counting);
    if (--holders == 0) close(lock_file);
    pthread_mutex_unlock(&counting);
}

/* Failing to remember only means finding out again. */
static void remember(void) {
    an_record record = an_record_read();
    if (record.out_of_memory) return;
    memcpy(proved.automatic, record.automatic, sizeof record.automatic);
    (void)an_record_write(&proved, NULL);
}

static an_code prove(an_buffer *notes, an_error *error) {
    if (proved.ane_route && !notes) return ANNEAL_OK;
    an_record found = notes ? (an_record){0} : an_record_read();
    bool stands = found.ane_route && an_ane_route(found.ane_route)->check(NULL, NULL) == ANNEAL_OK;
    if (stands && found.several_functions) stands = an_objc_check(&an_apple, AN_PROCEDURES, NULL, NULL) == ANNEAL_OK;
    if (!stands) AN_TRY(an_ane_probe(&found, notes, error));
    proved = found;
    if (!stands) remember();
    return ANNEAL_OK;
}

static an_code enter(an_record *known, an_buffer *notes, an_error *error) {
    AN_TRY(an_courier_check(error));
    pthread_mutex_lock(&setting_up);
    an_code held = hold(error), code = held == ANNEAL_OK ? prove(notes, error) : held;
    if (held == ANNEAL_OK && code != ANNEAL_OK) an_ane_leave();
    *known = proved;
    pthread_mutex_unlock(&setting_up);
    return code;
}

an_code an_ane_enter(an_record *known, an_error *error) { return enter(known, NULL, error); }

an_code an_ane_examine(an_buffer *notes, an_error *error) {
    an_record known;
    AN_TRY(enter(&known, notes, error));
    an_ane_leave();
    return ANNEAL_OK;
}

void an_ane_learn(bool old_dialect, bool fp16_io) {
    pthread_mutex_lock(&setting_up);
    /* A device that has run several functions takes the new dialect, whatever one program needed. */
    old_dialect = proved.old_dialect || (old_dialect && !proved.several_functions);
    bool news = old_dialect != proved.old_dialect || (fp16_io && !proved.fp16_io);
    proved.old_dialect = old_dialect;
    proved.fp16_io |= fp16_io;
    if (news) remember();
    pthread_mutex_unlock(&setting_up);
}

size_t an_ane_room(void) {
    pthread_mutex_lock(&counting);
    size_t room = AN_PROGRAM_BUDGET - programs;
    pthread_mutex_unlock(&counting);
    return room;
}

an_code an_ane_admit(an_ane_program *program, an_error *error) {
    pthread_mutex_lock(&counting);
    program->counted = programs < AN_PROGRAM_BUDGET;
    programs += program->counted;
    holders += program->counted;
    pthread_mutex_unlock(&counting);
    if (program->counted) return ANNEAL_OK;
    return an_fail(error, ANNEAL_LIMIT, "the Neural Engine holds %d programs already: free one first",
                   AN_PROGRAM_BUDGET);
}

void an_ane_dismiss(an_ane_program *program) {
    if (!program->counted) return;
    pthread_mutex_lock(&counting);
    programs--;
    pthread_mutex_unlock(&counting);
    an_ane_leave();
}
