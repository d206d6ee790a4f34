/* source.h: a model's settings and tensors, whatever format its files have.
 *
 * Both go by the names that transformers gives a text model: "hidden_size", "model.layers.0.mlp.up_proj.weight". A
 * format that spells or stores them otherwise translates, so that no architecture knows of it. A format is one
 * an_source_format, and a case in an_model_source_open. */
#pragma once

#include "ir/builder.h"
#include "model/fields.h"
#include "model/source/directory.h"

typedef struct an_source_format an_source_format;

/* Each format's own struct begins with this one. */
typedef struct {
    const an_source_format *format;
    json_t *config;          /* model_type, the end tokens and the rest; NULL if it could not be read */
    const char *config_file; /* the file to blame for a setting */
    const char *text_key; /* where `config` nests the text model's settings, as in "text_config"; NULL if it does not */
    /* These are zero unless the tensors are open. */
    const char *tensor_file; /* the file to blame for a tensor that is absent */
    bool complete;           /* if not, a problem has already explained why tensors may be absent */
    size_t tensor_count;
    uint64_t tensor_bytes;
} an_model_source;

typedef struct {
    const char *name, *file;
} an_source_entry;

/* Longer than the name of any tensor that an architecture asks for. */
enum { AN_TENSOR_NAME_SIZE = 128 };

typedef struct {
    const char *name;
    an_type shape; /* of any rank; its element type is ignored */
    /* A fused tensor is cut along its first axis into parts of these sizes. With NULL, the one part is all of it. */
    const int64_t *part_rows;
    size_t part_count;
} an_tensor_request;

/* One pass over the tensors, which builds one function. */
typedef struct {
    an_builder *builder;
    an_problems *problems;
    bool *used;     /* for each entry; start from false */
    bool quantized; /* some tensor that was read is stored as integers */
} an_source_reader;

struct an_source_format {
    /* Refuses the settings that only this format has, and that anneal cannot follow. Gives false if the tensors cannot
     * be understood because of one. */
    bool (*check_settings)(const an_model_source *source, an_problems *problems);
    /* Lists the tensors, and keeps their files open. It reads none of their values. */
    void (*open_tensors)(an_model_source *source, const an_model_dir *dir);
    /* The entry of this name, or -1. */
    ptrdiff_t (*find)(const an_model_source *source, const char *name);
    an_source_entry (*entry)(const an_model_source *source, size_t index);
    /* Makes a constant of floats for each part, and marks the entries that hold it as used. For a tensor that is absent
     * or is not as asked, it adds a problem and leaves `parts` alone. */
    void (*read)(const an_model_source *source, an_source_reader *reader, const an_tensor_request *request,
                 an_value **parts);
    /* Marks a tensor's entries as used, if it has any. */
    void (*skip)(const an_model_source *source, an_source_reader *reader, const char *name);
    /* Whether two matrices that are both present hold the same values, going by a sample of their rows. */
    bool (*look_equal)(const an_model_source *source, an_problems *problems, const char *a, const char *b);
    void (*close_tensors)(an_model_source *source);
    void (*destroy)(an_model_source *source);
};

/* Reads the settings. Gives NULL, after an error, if nothing else there is worth reading. With `text_only`, what would
 * change only the weights is not refused. */
an_model_source *an_model_source_open(const an_model_dir *dir, bool text_only);
void an_model_source_free(an_model_source *source);

/* All the settings. */
an_fields an_model_source_config(const an_model_source *source, an_problems *problems);
/* Those that describe the text model's network. */
an_fields an_model_source_settings(const an_model_source *source, an_problems *problems);
