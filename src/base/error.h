/* error.h: a failure is a code to branch on and a message that names the cause. Reporting one never allocates. */
#pragma once

#include "anneal.h"

typedef anneal_code an_code;
typedef anneal_error an_error;

#define AN_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define AN_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Returns from the calling function if `call` fails. */
#define AN_TRY(call)                                                                                                   \
    do {                                                                                                               \
        an_code an_tried = (call);                                                                                     \
        if (an_tried != ANNEAL_OK) return an_tried;                                                                    \
    } while (0)

/* `error` may be NULL. The message is always valid UTF-8, whatever bytes it quotes. */
void an_error_set(an_error *error, an_code code, const char *format, ...) AN_PRINTF(3);
/* Puts "context: " in front of the message. */
void an_error_prefix(an_error *error, const char *format, ...) AN_PRINTF(2);

/* These set the error and give its code. They are macros so that static analysis sees which code comes back. `code` is
 * evaluated twice. */
#define an_fail(error, code, ...) (an_error_set(error, code, __VA_ARGS__), (an_code)(code))
#define an_no_memory(error) an_fail(error, ANNEAL_NO_MEMORY, "out of memory")

/* "context: reason" for an errno value, under the code that fits it. */
void an_error_set_errno(an_error *error, int number, const char *context);
static inline an_code an_fail_errno(an_error *error, int number, const char *context) {
    an_error local;
    if (!error) error = &local;
    an_error_set_errno(error, number, context);
    return error->code != ANNEAL_OK ? error->code : ANNEAL_IO;
}
