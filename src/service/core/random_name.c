#include "service/core/random_name.h"

#include <errno.h>
#include <stdio.h>
#include <sys/random.h>

an_code an_random_name_new(an_random_name *out, an_error *error) {
    uint8_t bytes[sizeof out->text / 2];
    if (getentropy(bytes, sizeof bytes) != 0) return an_fail_errno(error, errno, "the system's random numbers");
    for (size_t i = 0; i < sizeof bytes; i++) (void)snprintf(out->text + 2 * i, 3, "%02x", bytes[i]);
    return ANNEAL_OK;
}
