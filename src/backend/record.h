/* record.h: what anneal has learnt about this machine, kept in one small file. It counts only on the processor and the
 * build of the system that it was learnt on. */
#pragma once

#include "base/file.h"

typedef struct {
    char processor[96], system[32], build[64]; /* "" where unknown */
} an_identity;

an_identity an_identify(void);

typedef struct {
    char ane_route; /* 'A', 'B' or 'C'; 0 until one has been proved */
    bool old_dialect, fp16_io, several_functions;
    char automatic[128]; /* the list that "auto" stands for; "" until anneal doctor has timed a model */
    bool out_of_memory;  /* so it could not be read */
} an_record;

/* Zeros if there is none, or it is of another machine or a later version of the format. */
an_record an_record_read(void);
an_code an_record_write(const an_record *record, an_error *error);

/* A file or folder among anneal's own, to be freed. */
an_code an_state_path(const char *name, char **out, an_error *error);
/* The same for what the user chose, which must outlast a cleared cache. */
an_code an_config_path(const char *name, char **out, an_error *error);
