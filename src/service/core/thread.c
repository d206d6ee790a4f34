#include "service/core/thread.h"

#include "service/core/service_types.h"

bool an_thread_start(pthread_t *joinable, void *(*run)(void *), void *context) {
    pthread_attr_t attributes;
    pthread_t detached;
    if (pthread_attr_init(&attributes) != 0) return false;
    bool started =
        pthread_attr_setdetachstate(&attributes, joinable ? PTHREAD_CREATE_JOINABLE : PTHREAD_CREATE_DETACHED) == 0 &&
        pthread_attr_setstacksize(&attributes, AN_STACK_BYTES) == 0 &&
        pthread_create(joinable ? joinable : &detached, &attributes, run, context) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}
