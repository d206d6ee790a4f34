#include "mil/bind.h"

#include <inttypes.h>
#include <stdlib.h>

#include "mil/blobs.h"
#include "mil/rules.h"

enum { MOST_FILES = 1024 };

typedef struct {
    an_program *program;
    const char *folder; /* NULL if the files are in memory */
    const anneal_weight_file *files;
    size_t file_count;
    an_diagnostics *list;
    /* The file in hand */
    an_data source;
    uint64_t size;
} binder;

static bool is_model_path(const char *path) { return strncmp(path, AN_MODEL_PATH, strlen(AN_MODEL_PATH)) == 0; }

static an_code open_in_folder(binder *b, const char *name, an_error *error) {
    an_program *program = b->program;
    if (program->file_count == MOST_FILES)
        return an_fail(error, ANNEAL_LIMIT, "a program may have at most %d weight files", MOST_FILES);
    char *path = an_path_join(b->folder, name);
    bool room =
        path && an_reserve(&program->files, &program->file_capacity, program->file_count + 1, sizeof(an_file *));
    an_file *file = NULL;
    an_code code = room ? an_file_open(path, &file, error) : an_no_memory(error);
    free(path);
    if (!file) return code;
    program->files[program->file_count++] = file;
    b->source = (an_data){.file = file};
    b->size = file->size;
    return ANNEAL_OK;
}

static an_code open_in_memory(binder *b, const char *name, an_error *error) {
    for (const anneal_weight_file *file = b->files; file < b->files + b->file_count; file++) {
        if (strcmp(file->name, name) != 0) continue;
        b->source = (an_data){.bytes = file->data};
        b->size = file->byte_length;
        return ANNEAL_OK;
    }
    return an_fail(error, ANNEAL_NOT_FOUND, "no weight file named %.200s was given", name);
}

static an_code check_header(const binder *b, const char *name, an_error *error) {
    an_blob_header header;
    if (b->size < sizeof header)
        return an_fail(error, ANNEAL_INVALID, "%.200s has %" PRIu64 " bytes, too few for a weight file", name, b->size);
    AN_TRY(an_data_read(&b->source, 0, &header, sizeof header, error));
    if (header.count == AN_BLOB_SENTINEL)
        return an_fail(error, ANNEAL_INVALID, "%.200s begins with a record: it lacks the 64-byte header", name);
    if (header.version == AN_BLOB_VERSION) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%.200s is not a weight file: its version is %" PRIu32 ", expected 2", name,
                   header.version);
}

static bool open_file(binder *b, const an_op *op) {
    const char *path = op->data.blob.path;
    if (!is_model_path(path) || !an_path_stays_inside(path + strlen(AN_MODEL_PATH))) {
        an_lint_report(b->list, AN_RULE_WEIGHT_PATH, NULL, op->place,
                       "the weight path \"%.200s\" is not inside the model's folder", path);
        return false;
    }
    const char *name = path + strlen(AN_MODEL_PATH);
    an_error fault;
    an_code code = b->folder ? open_in_folder(b, name, &fault) : open_in_memory(b, name, &fault);
    if (code == ANNEAL_OK) code = check_header(b, name, &fault);
    if (code != ANNEAL_OK) an_lint_report_failure(b->list, AN_RULE_WEIGHT_FILE, op->place, &fault);
    return code == ANNEAL_OK;
}

/* Where the payload is, or 0 after an error. */
static uint64_t find_payload(binder *b, const an_op *op, const an_blob_record *record) {
    const an_type *type = &op->results->type;
    uint64_t at = op->data.blob.record, next = at + sizeof *record;
    if (record->sentinel != AN_BLOB_SENTINEL) {
        an_lint_report(b->list, AN_RULE_BLOB_OFFSET, NULL, op->place, "no record begins at offset %" PRIu64, at);
    } else if (record->payload == 0) {
        an_lint_report(b->list, AN_RULE_BLOB_UNSET, NULL, op->place,
                       "the record at %" PRIu64 " gives no payload offset, so the bytes after it are read as %s", at,
                       an_type_format(type).text);
        return next;
    } else if (record->payload < next) {
        an_lint_report(b->list, AN_RULE_BLOB_OFFSET, NULL, op->place,
                       "the record at %" PRIu64 " puts its payload at %" PRIu64 ", expected %" PRIu64, at,
                       record->payload, next);
    } else if (record->code != an_blob_code(type->dtype) || !record->code) {
        an_lint_report(b->list, AN_RULE_BLOB_TYPE, NULL, op->place,
                       "the record at %" PRIu64 " has the type code %" PRIu32 ", which is not that of %s", at,
                       record->code, an_dtype_name(type->dtype));
    } else if (record->size != an_type_bytes(type)) {
        an_lint_report(b->list, AN_RULE_BLOB_SIZE_FIELD, NULL, op->place,
                       "the record at %" PRIu64 " holds %" PRIu64 " bytes, but %s takes %zu", at, record->size,
                       an_type_format(type).text, an_type_bytes(type));
    } else {
        return record->payload;
    }
    return 0;
}

static bool within(binder *b, const an_op *op, const char *what, uint64_t offset, uint64_t size) {
    if (offset <= b->size && size <= b->size - offset) return true;
    an_lint_report(b->list, AN_RULE_BLOB_BOUNDS, NULL, op->place,
                   "the %s, %" PRIu64 " bytes at %" PRIu64 ", lies outside %.200s, which has %" PRIu64 " bytes", what,
                   size, offset, op->data.blob.path + strlen(AN_MODEL_PATH), b->size);
    return false;
}

/* Short constants are read now, since type rules may need their elements. */
static an_code bind_blob(binder *b, an_op *op, an_error *error) {
    an_blob_record record;
    if (!within(b, op, "record", op->data.blob.record, sizeof record)) return ANNEAL_OK;
    AN_TRY(an_data_read(&b->source, op->data.blob.record, &record, sizeof record, error));
    uint64_t payload = find_payload(b, op, &record);
    size_t size = an_type_bytes(&op->results->type);
    if (!payload || !within(b, op, "payload", payload, size)) return ANNEAL_OK;
    if (b->source.bytes) {
        op->data.bytes = (const char *)b->source.bytes + payload;
    } else if (size > AN_LITERAL_BYTES) {
        op->data.file = b->source.file;
        op->data.offset = payload;
    } else {
        void *bytes = an_arena_alloc(&b->program->arena, size);
        AN_TRY(bytes ? an_data_read(&b->source, payload, bytes, size, error) : an_no_memory(error));
        op->data.bytes = bytes;
    }
    return ANNEAL_OK;
}

static void bind(binder *b) {
    an_constants constants = an_list_constants(b->program, NULL);
    if (constants.failed) an_diagnose_no_memory(b->list);
    const char *path = NULL;
    bool open = false;
    for (size_t i = 0; i < constants.count; i++) {
        an_op *op = constants.ops[i];
        an_error fault;
        if (!op->data.blob.path) continue;
        if (!path || strcmp(path, op->data.blob.path) != 0) open = open_file(b, op);
        path = op->data.blob.path;
        if (an_constant_repeats(&constants, i))
            op->data = constants.ops[i - 1]->data;
        else if (open && bind_blob(b, op, &fault) != ANNEAL_OK)
            an_lint_report_failure(b->list, AN_RULE_WEIGHT_FILE, op->place, &fault);
    }
    free(constants.ops);
}

void an_mil_bind_folder(an_program *program, const char *folder, an_diagnostics *list) {
    bind(&(binder){.program = program, .folder = folder, .list = list});
}

void an_mil_bind_memory(an_program *program, const anneal_weight_file *files, size_t count, an_diagnostics *list) {
    an_place nowhere = {0};
    if (count > MOST_FILES) {
        an_lint_report(list, AN_RULE_LIMIT, NULL, nowhere, "a program may have at most %d weight files", MOST_FILES);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (!an_path_stays_inside(files[i].name))
            an_lint_report(list, AN_RULE_WEIGHT_PATH, NULL, nowhere,
                           "the weight name \"%.200s\" is not a path inside the model's folder", files[i].name);
        size_t first = 0;
        while (strcmp(files[first].name, files[i].name) != 0) first++;
        if (first < i)
            an_lint_report(list, AN_RULE_WEIGHT_PATH, NULL, nowhere, "two weight files are named \"%.200s\"",
                           files[i].name);
    }
    bind(&(binder){.program = program, .files = files, .file_count = count, .list = list});
}
