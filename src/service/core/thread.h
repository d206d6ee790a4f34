/* thread.h: threads with a stack that is large enough to call the service. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* With NULL for `joinable`, the thread is detached. False if the system has no room for it. */
bool an_thread_start(pthread_t *joinable, void *(*run)(void *), void *context);
