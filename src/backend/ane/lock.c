#include "backend/ane/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "backend/ane/staging.h"
#include "base/assert.h"
#include "base/process.h"

enum { LOCK_TRIES = 30 }; /* a tenth of a second apart */

/* The device's thread takes this too, so it is never held while waiting for the device. */
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;
static size_t holds, programs;
static int lock_file = -1;

static an_code lock_machine(int *out, an_error *error) {
    const char *chosen = an_environment_variable("ANNEAL_ANE_LOCK"), *path = chosen ? chosen : "/tmp/anneal-ane.lock";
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

an_code an_ane_hold(an_error *error) {
    pthread_mutex_lock(&counting);
    bool has_lock = holds > 0;
    if (has_lock) holds++;
    pthread_mutex_unlock(&counting);
    if (has_lock) return ANNEAL_OK;
    int file = -1;
    AN_TRY(lock_machine(&file, error));
    an_ane_sweep_staging();
    pthread_mutex_lock(&counting);
    AN_ASSERT(holds == 0);
    holds = 1;
    lock_file = file;
    pthread_mutex_unlock(&counting);
    return ANNEAL_OK;
}

void an_ane_leave(void) {
    pthread_mutex_lock(&counting);
    AN_ASSERT(holds > 0);
    holds--;
    if (holds == 0) close(lock_file);
    pthread_mutex_unlock(&counting);
}

size_t an_ane_room(void) {
    pthread_mutex_lock(&counting);
    size_t room = AN_PROGRAM_BUDGET - programs;
    pthread_mutex_unlock(&counting);
    return room;
}

an_code an_ane_admit(an_error *error) {
    pthread_mutex_lock(&counting);
    AN_ASSERT(holds > 0);
    bool fits = programs < AN_PROGRAM_BUDGET;
    if (fits) {
        programs++;
        holds++;
    }
    pthread_mutex_unlock(&counting);
    if (fits) return ANNEAL_OK;
    return an_fail(error, ANNEAL_LIMIT, "the Neural Engine holds %d programs already: free one first",
                   AN_PROGRAM_BUDGET);
}

void an_ane_dismiss(void) {
    pthread_mutex_lock(&counting);
    AN_ASSERT(programs > 0);
    programs--;
    pthread_mutex_unlock(&counting);
    an_ane_leave();
}
