/* blobs.h: the weight file's format, and the constants of a program that live in one. */
#pragma once

#include "ir/ir.h"

#define AN_MODEL_PATH "@model_path/"
#define AN_MERGED_WEIGHTS "weights/weight.bin"

/* Little-endian, like every processor that anneal runs on. Records and payloads begin on multiples of their size. */
typedef struct {
    uint32_t count, version;
    uint8_t reserved[56];
} an_blob_header;

typedef struct {
    uint32_t sentinel, code;
    uint64_t size, payload; /* the payload's offset is from the start of the file */
    uint64_t unused_bits;
    uint8_t reserved[32];
} an_blob_record;

enum { AN_BLOB_VERSION = 2 };
#define AN_BLOB_SENTINEL 0xDEADBEEFU

/* 0 if no weight file can hold that type. */
uint32_t an_blob_code(an_dtype dtype);
/* The first opset whose weight files hold that type; INT32_MAX if there is none. */
int an_blob_opset(an_dtype dtype);

/* Constants, in the order of their file and record, with literals first. Free `ops`. */
typedef struct {
    an_op **ops;
    size_t count, capacity;
    bool failed;
} an_constants;

/* Those of one function, or of them all if it is NULL. */
an_constants an_list_constants(const an_program *program, const an_func *func);
/* Whether constant i is the same blob as the one before it. */
bool an_constant_repeats(const an_constants *list, size_t i);

typedef struct {
    size_t blobs, files;
    uint64_t bytes; /* of the literals too; a blob that is named twice counts once */
} an_weight_totals;

an_weight_totals an_total_weights(const an_constants *list);
