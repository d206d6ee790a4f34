/* record.h: what anneal has learnt about this machine, kept in one small file. It counts only on the processor and the
 * build of the system that it was learnt on. */
#pragma once

#include "base/file.h"

typedef struct {
    char processor[96], system[32], build[64]; /* "" where unknown */
} an_machine_identity;

an_machine_identity an_machine_identify(void);

typedef struct {
    char ane_route;         /* 'A', 'B' or 'C'; 0 until one has been proved */
    bool old_dialect;       /* the Neural Engine takes only program(1.0) */
    bool fp16_io;           /* it takes no fp32 inputs or outputs */
    bool several_functions; /* it takes several functions in one program */
    char automatic[128];    /* the list that "auto" stands for; "" until anneal doctor has timed a model */
    bool out_of_memory;     /* the file could not be read for lack of memory */
} an_machine_record;

/* Zeros if there is none, or it is of another machine or a later version of the format. */
an_machine_record an_machine_record_read(void);
an_code an_machine_record_write(const an_machine_record *record, an_error *error);
