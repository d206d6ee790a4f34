#include "model/store.h"

#include <stdlib.h>
#include <string.h>

#include "model/fields.h"

enum { MAX_SHARDS = 1024 };

static const char SINGLE[] = "model.safetensors", INDEX[] = "model.safetensors.index.json";

static int by_name(const void *left, const void *right) {
    return strcmp(((const an_tensor *)left)->name, ((const an_tensor *)right)->name);
}

static int by_text(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

const an_tensor *an_store_find(const an_store *store, const char *name) {
    const an_tensor_list *list = &store->tensors;
    an_tensor key = {.name = name};
    return list->count ? bsearch(&key, list->items, list->count, sizeof key, by_name) : NULL;
}

static bool open_file(const an_source *source, const char *name, an_store *store) {
    const char *kept = an_arena_copy(&store->tensors.arena, name, strlen(name));
    if (!kept) an_problem(source->problems, ANNEAL_NO_MEMORY, name, "out of memory");
    an_file *file = kept ? an_source_open(source, name) : NULL;
    if (!file) return false;
    store->files[store->file_count++] = file;
    return an_safetensors_list(source, kept, file, &store->tensors);
}

static void open_files(const an_source *source, const char *const *names, size_t count, an_store *store) {
    an_tensor_list *list = &store->tensors;
    store->files = an_arena_alloc(&list->arena, count * sizeof(an_file *));
    if (!store->files) {
        an_problem(source->problems, ANNEAL_NO_MEMORY, store->name, "out of memory");
        return;
    }
    store->whole = true;
    for (size_t i = 0; i < count; i++)
        if (!open_file(source, names[i], store)) store->whole = false;
    if (list->count) qsort(list->items, list->count, sizeof *list->items, by_name);
}

/* The name becomes a path, so it must not lead out of the folder. */
static bool is_plain_name(const char *name) {
    return name && name[0] && !strpbrk(name, "/\\") && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

/* Fills `names` with the map's distinct files. Gives 0 if the map is wrong. */
static size_t list_shards(const an_fields *map, const char **names) {
    size_t count = 0, distinct = 0;
    const char *key;
    json_t *value;
    json_object_foreach(map->object, key, value) {
        if (is_plain_name(json_string_value(value)))
            names[count++] = json_string_value(value);
        else
            an_field_wrong(map, ANNEAL_INVALID, key, "the plain name of a file in the folder");
    }
    if (count < json_object_size(map->object)) return 0;
    qsort((void *)names, count, sizeof *names, by_text);
    for (size_t i = 0; i < count; i++)
        if (!distinct || strcmp(names[i], names[distinct - 1]) != 0) names[distinct++] = names[i];
    if (distinct <= MAX_SHARDS) return distinct;
    an_problem(map->problems, ANNEAL_LIMIT, INDEX, "it names %zu files, expected at most %d", distinct, MAX_SHARDS);
    return 0;
}

static bool check_unique(const an_tensor_list *list, an_problems *problems) {
    size_t errors = problems->errors;
    for (size_t i = 1; i < list->count; i++) {
        const an_tensor *a = &list->items[i - 1], *b = &list->items[i];
        if (strcmp(a->name, b->name) == 0)
            an_problem(problems, ANNEAL_INVALID, b->file_name, "%.200s is also in %s, expected in one file only",
                       b->name, a->file_name);
    }
    return problems->errors == errors;
}

static void check_map(const an_fields *map, an_store *store) {
    const char *key;
    json_t *value;
    json_object_foreach(map->object, key, value) {
        const an_tensor *tensor = an_store_find(store, key);
        if (tensor && an_json_is_text(value, tensor->file_name)) continue;
        an_problem(map->problems, ANNEAL_INVALID, INDEX, "%.200s is in %s, expected in %s", key,
                   tensor ? tensor->file_name : "no file", json_string_value(value));
        if (!tensor) store->whole = false;
    }
}

static void open_shards(const an_source *source, json_t *index, an_store *store) {
    an_fields top = {index, INDEX, NULL, source->problems};
    size_t size = json_object_size(an_field(&top, "weight_map"));
    if (size == 0) {
        an_field_wrong(&top, ANNEAL_INVALID, "weight_map", "an object that gives each tensor's file");
        return;
    }
    an_fields map = an_field_object(&top, "weight_map");
    const char **names = (const char **)malloc(size * sizeof *names);
    if (!names) an_problem(source->problems, ANNEAL_NO_MEMORY, INDEX, "out of memory");
    size_t count = names ? list_shards(&map, names) : 0;
    if (count) open_files(source, names, count, store);
    free((void *)names);
    if (check_unique(&store->tensors, source->problems) && store->whole) check_map(&map, store);
}

void an_store_open(const an_source *source, an_store *store) {
    /* Some published folders keep the index of the sharded model that they were converted from. */
    store->name = an_source_has(source, SINGLE) ? SINGLE : INDEX;
    if (store->name == SINGLE) {
        open_files(source, &store->name, 1, store);
    } else if (an_source_has(source, INDEX)) {
        json_t *index = an_source_json(source, INDEX);
        if (index) open_shards(source, index, store);
        json_decref(index);
    } else if (an_source_has(source, "pytorch_model.bin") || an_source_has(source, "pytorch_model.bin.index.json")) {
        an_problem(
            source->problems, ANNEAL_UNSUPPORTED, SINGLE,
            "found only pytorch_model.bin weights, expected safetensors: save the model again with transformers");
    } else {
        an_problem(source->problems, ANNEAL_NOT_FOUND, SINGLE, "found no weights, expected this file or %s", INDEX);
    }
}

void an_store_close(an_store *store) {
    for (size_t i = 0; i < store->file_count; i++) an_file_close(store->files[i]);
    free(store->tensors.items);
    an_arena_free(&store->tensors.arena);
    *store = (an_store){0};
}
