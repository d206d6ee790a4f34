/* child.h: checks a backend in this same program, started again, so that a crash is a finding. */
#pragma once

#include "base/json.h"

/* The child writes its report to this descriptor, since Apple's libraries may print on the usual ones. */
enum { AN_DOCTOR_REPORT_FILE = 3 };

/* The report of an_doctor_check_backend, or one that says how the child ended. `arguments` are the doctor's own, ended
 * by NULL. NULL if memory ran out. */
json_t *an_doctor_check_in_child(const char *backend, char **arguments);
