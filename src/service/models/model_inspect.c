#include "service/models/model_inspect.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "service/core/admission.h"
#include "service/models/folder_stamp.h"

enum { MOST_CACHED = 1024 };

/* What one opening of a folder found. */
typedef struct {
    an_sha256 stamp;           /* of the folder, from before it was read */
    an_error invalid;          /* the folder's first problem, if it has one */
    an_error unsuited;         /* why a valid folder cannot be loaded with the options, if it cannot */
    an_load_estimate estimate; /* if it is unsuited, only the architecture and the weights' figures */
} findings;

/* Under the service's lock. */
typedef struct an_inspections {
    an_ticket *lane;
    an_table by_folder; /* findings for the service's options with `text_only`, oldest first */
} an_inspections;

an_code an_model_inspections_open(an_service *service, an_error *error) {
    service->inspections = calloc(1, sizeof *service->inspections);
    return service->inspections ? ANNEAL_OK : an_no_memory(error);
}

void an_model_inspections_close(an_service *service) {
    if (!service->inspections) return;
    an_table *table = &service->inspections->by_folder;
    for (void *at = an_table_first(table); at; at = an_table_next(table, at)) free(an_table_value(at));
    an_table_free(table);
    free(service->inspections);
}

/* ---- Reading a folder ---- */

static void read_folder(const char *path, bool text_only, const anneal_load_options *options, findings *out) {
    an_problems problems = {0};
    an_folder *folder = an_folder_open(path, text_only, &problems);
    out->invalid.code = an_problems_result(&problems, &out->invalid);
    an_problems_free(&problems);
    if (out->invalid.code == ANNEAL_OK) {
        out->estimate.parameters = folder->parameters;
        out->estimate.stored_bytes = folder->weight_bytes;
        memcpy(out->estimate.architecture, folder->architecture, sizeof out->estimate.architecture);
        out->unsuited.code = an_load_measure_folder(folder, options, &out->estimate, &out->unsuited);
    }
    an_folder_free(folder);
}

static an_code read_in_turn(an_call *call, const char *path, const anneal_load_options *options, findings *out) {
    an_ticket ticket;
    *out = (findings){0};
    an_admission_line_up(call, &call->service->inspections->lane, &ticket);
    an_code code = an_admission_await_turn(&ticket);
    if (code == ANNEAL_OK) read_folder(path, options->text_only, options, out);
    an_admission_leave(&ticket);
    return code;
}

/* ---- The cache ---- */

/* Replaces `found` if the cache has findings with its stamp. */
static bool recall(an_service *service, const char *path, findings *found) {
    pthread_mutex_lock(&service->lock);
    const findings *cached = an_table_get(&service->inspections->by_folder, path);
    bool is_current = cached && strcmp(cached->stamp.text, found->stamp.text) == 0;
    if (is_current) *found = *cached;
    pthread_mutex_unlock(&service->lock);
    return is_current;
}

/* Whether the same files would give this outcome again. A lack of memory or of descriptors may pass. */
static bool is_lasting(an_code code) {
    return code == ANNEAL_OK || code == ANNEAL_INVALID || code == ANNEAL_UNSUPPORTED || code == ANNEAL_NOT_FOUND;
}

/* A failure here only costs another reading, so it is not reported. */
static void remember(an_service *service, const char *path, const findings *found) {
    if (!is_lasting(found->invalid.code) || !is_lasting(found->unsuited.code)) return;
    findings *copy = malloc(sizeof *copy);
    if (!copy) return;
    *copy = *found;
    an_table *table = &service->inspections->by_folder;
    pthread_mutex_lock(&service->lock);
    free(an_table_take(table, path));
    if (an_table_count(table) == MOST_CACHED) free(an_table_take(table, an_table_name(an_table_first(table))));
    if (!an_table_put(table, path, copy)) free(copy);
    pthread_mutex_unlock(&service->lock);
}

/* The whole folder is validated, but no backend is asked, so that a listing never touches a device. */
static an_code recall_or_read(an_call *call, const char *path, findings *out) {
    an_service *service = call->service;
    *out = (findings){0};
    bool has_stamp = an_folder_stamp(path, &out->stamp);
    if (has_stamp && recall(service, path, out)) return ANNEAL_OK;
    an_ticket ticket;
    an_admission_line_up(call, &service->inspections->lane, &ticket);
    an_code code = an_admission_await_turn(&ticket);
    /* A caller that was ahead in the lane may have read it. */
    bool is_known = code == ANNEAL_OK && has_stamp && recall(service, path, out);
    if (code == ANNEAL_OK && !is_known) {
        anneal_load_options options = service->settings.load;
        options.text_only = true;
        read_folder(path, false, &options, out);
        if (has_stamp) remember(service, path, out);
    }
    an_admission_leave(&ticket);
    return code;
}

/* ---- Interface ---- */

an_code an_model_load_failed(an_call *call, const an_model_location *location, const an_error *cause) {
    if (cause->code == ANNEAL_INVALID || cause->code == ANNEAL_NOT_FOUND) call->failure.reason = AN_REFUSED;
    return an_fail(AN_ERROR(call), cause->code, "%.200s cannot be loaded: %s", location->view.name, cause->message);
}

static int64_t config_modified(const char *folder) {
    char *path = an_path_join(folder, "config.json");
    struct stat status;
    bool found = path && stat(path, &status) == 0;
    free(path);
    return found ? status.st_mtime : 0;
}

/* Fails if the folder is invalid. */
static an_code fill_in_view(an_call *call, const findings *found, an_model_location *location) {
    if (found->invalid.code != ANNEAL_OK) {
        if (found->invalid.code != ANNEAL_NO_MEMORY) call->failure.reason = AN_REFUSED;
        return an_in_field(call, an_model_load_failed(call, location, &found->invalid), "model");
    }
    an_model_view *view = &location->view;
    (void)snprintf(view->architecture, sizeof view->architecture, "%s", found->estimate.architecture);
    view->parameters = found->estimate.parameters;
    view->stored_bytes = found->estimate.stored_bytes;
    view->modified = config_modified(location->folder);
    an_sha256 digest;
    an_digest_part parts[] = {{location->folder, strlen(location->folder)}, {&view->modified, sizeof view->modified}};
    AN_TRY(an_digest_parts(parts, AN_COUNT(parts), &digest, AN_ERROR(call)));
    memcpy(view->digest, digest.text, sizeof view->digest);
    return ANNEAL_OK;
}

an_code an_model_inspect(an_call *call, an_model_location *location) {
    findings found;
    AN_TRY(recall_or_read(call, location->folder, &found));
    return fill_in_view(call, &found, location);
}

an_code an_model_inspect_abilities(an_call *call, an_model_location *location) {
    findings found;
    AN_TRY(recall_or_read(call, location->folder, &found));
    AN_TRY(fill_in_view(call, &found, location));
    if (found.unsuited.code != ANNEAL_OK) return an_model_load_failed(call, location, &found.unsuited);
    location->view.context = found.estimate.context;
    location->view.can_think = found.estimate.can_think;
    location->view.can_call_tools = found.estimate.can_call_tools;
    return ANNEAL_OK;
}

static an_code measure_text(an_call *call, const an_model_location *location, const anneal_load_options *options,
                            findings *out) {
    AN_TRY(recall_or_read(call, location->folder, out));
    /* The problem may lie in the weights, which this load does not need. */
    if (out->invalid.code != ANNEAL_OK || out->unsuited.code != ANNEAL_OK)
        AN_TRY(read_in_turn(call, location->folder, options, out));
    return out->invalid.code == ANNEAL_OK ? ANNEAL_OK : an_model_load_failed(call, location, &out->invalid);
}

an_code an_model_measure(an_call *call, an_model_location *location, const anneal_load_options *options,
                         an_load_estimate *out) {
    findings found;
    if (options->text_only) {
        AN_TRY(measure_text(call, location, options, &found));
    } else {
        AN_TRY(read_in_turn(call, location->folder, options, &found));
        AN_TRY(fill_in_view(call, &found, location));
    }
    if (found.unsuited.code != ANNEAL_OK) return an_model_load_failed(call, location, &found.unsuited);
    *out = found.estimate;
    return ANNEAL_OK;
}
