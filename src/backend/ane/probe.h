/* probe.h: finds what works on this machine. Apple's classes can exist where nothing runs, as in a virtual machine, so
 * the only proof is to compile, run and compare. */
#pragma once

#include "backend/record.h"

/* Finds the first route and dialect in which a small convolution gives the right numbers. `notes` may be NULL. */
an_code an_ane_probe(an_machine_record *found, an_buffer *notes, an_error *error);
