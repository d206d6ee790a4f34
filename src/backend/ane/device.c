#include "backend/ane/device.h"

#include <pthread.h>

#include "backend/ane/probe.h"

/* It is held across calls to the device, so the device's thread must never take it. */
static pthread_mutex_t setting_up = PTHREAD_MUTEX_INITIALIZER;
static an_machine_record proved;

/* If the record cannot be written, the next process just probes again. */
static void remember(void) {
    an_machine_record record = an_machine_record_read();
    if (record.out_of_memory) return;
    memcpy(proved.automatic, record.automatic, sizeof record.automatic);
    (void)an_machine_record_write(&proved, NULL);
}

/* Probes only if there are `notes` to fill, or if the route in the machine's record can no longer be found. */
static an_code prove(an_buffer *notes, an_error *error) {
    if (proved.ane_route && !notes) return ANNEAL_OK;
    an_machine_record found = notes ? (an_machine_record){0} : an_machine_record_read();
    bool stands = found.ane_route && an_ane_route_find(found.ane_route)->check(NULL, NULL) == ANNEAL_OK;
    if (stands && found.several_functions) stands = an_objc_check(&an_apple, AN_PROCEDURES, NULL, NULL) == ANNEAL_OK;
    if (!stands) AN_TRY(an_ane_probe(&found, notes, error));
    proved = found;
    if (!stands) remember();
    return ANNEAL_OK;
}

static an_code enter(an_machine_record *known, an_buffer *notes, an_error *error) {
    AN_TRY(an_ane_thread_check(error));
    pthread_mutex_lock(&setting_up);
    an_code code = an_ane_hold(error);
    if (code == ANNEAL_OK) {
        code = prove(notes, error);
        if (code != ANNEAL_OK) an_ane_leave();
    }
    *known = proved;
    pthread_mutex_unlock(&setting_up);
    return code;
}

an_code an_ane_enter(an_machine_record *known, an_error *error) { return enter(known, NULL, error); }

an_code an_ane_examine(an_buffer *notes, an_error *error) {
    an_machine_record known;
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
