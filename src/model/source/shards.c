#include "model/source/shards.h"

#include <stdlib.h>
#include <string.h>

#include "model/fields.h"

enum { MAX_SHARDS = 1024 };

static const char SINGLE[] = "model.safetensors", INDEX[] = "model.safetensors.index.json";

static int by_name(const void *left, const void *right) {
    return strcmp(((const an_safetensor *)left)->name, ((const an_safetensor *)right)->name);
}

static int by_text(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

const an_safetensor *an_shards_find(const an_shards *shards, const char *name) {
    const an_safetensor_list *list = &shards->tensors;
    an_safetensor key = {.name = name};
    return list->count ? bsearch(&key, list->items, list->count, sizeof key, by_name) : NULL;
}

static bool open_file(const an_model_dir *dir, const char *name, an_shards *shards) {
    const char *kept = an_arena_copy(&shards->tensors.arena, name, strlen(name));
    if (!kept) an_problems_add(dir->problems, ANNEAL_NO_MEMORY, name, "out of memory");
    an_file *file = kept ? an_model_dir_open(dir, name) : NULL;
    if (!file) return false;
    shards->files[shards->file_count++] = file;
    return an_safetensors_list(dir, kept, file, &shards->tensors);
}

static void open_files(const an_model_dir *dir, const char *const *names, size_t count, an_shards *shards) {
    an_safetensor_list *list = &shards->tensors;
    shards->files = an_arena_alloc(&list->arena, count * sizeof(an_file *));
    if (!shards->files) {
        an_problems_add(dir->problems, ANNEAL_NO_MEMORY, shards->name, "out of memory");
        return;
    }
    shards->complete = true;
    for (size_t i = 0; i < count; i++)
        if (!open_file(dir, names[i], shards)) shards->complete = false;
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
    an_problems_add(map->problems, ANNEAL_LIMIT, INDEX, "it names %zu files, expected at most %d", distinct,
                    MAX_SHARDS);
    return 0;
}

static bool check_unique(const an_safetensor_list *list, an_problems *problems) {
    size_t errors = problems->errors;
    for (size_t i = 1; i < list->count; i++) {
        const an_safetensor *a = &list->items[i - 1], *b = &list->items[i];
        if (strcmp(a->name, b->name) == 0)
            an_problems_add(problems, ANNEAL_INVALID, b->file_name, "%.200s is also in %s, expected in one file only",
                            b->name, a->file_name);
    }
    return problems->errors == errors;
}

static void check_map(const an_fields *map, an_shards *shards) {
    const char *key;
    json_t *value;
    json_object_foreach(map->object, key, value) {
        const an_safetensor *tensor = an_shards_find(shards, key);
        if (tensor && an_json_is_text(value, tensor->file_name)) continue;
        an_problems_add(map->problems, ANNEAL_INVALID, INDEX, "%.200s is in %s, expected in %s", key,
                        tensor ? tensor->file_name : "no file", json_string_value(value));
        if (!tensor) shards->complete = false;
    }
}

static void open_shards(const an_model_dir *dir, json_t *index, an_shards *shards) {
    an_fields top = {.object = index, .file = INDEX, .problems = dir->problems};
    size_t size = json_object_size(an_field(&top, "weight_map"));
    if (size == 0) {
        an_field_wrong(&top, ANNEAL_INVALID, "weight_map", "an object that gives each tensor's file");
        return;
    }
    an_fields map = an_field_object(&top, "weight_map");
    const char **names = (const char **)malloc(size * sizeof *names);
    if (!names) an_problems_add(dir->problems, ANNEAL_NO_MEMORY, INDEX, "out of memory");
    size_t count = names ? list_shards(&map, names) : 0;
    if (count) open_files(dir, names, count, shards);
    free((void *)names);
    bool unique = check_unique(&shards->tensors, dir->problems);
    if (unique && shards->complete) check_map(&map, shards);
}

void an_shards_open(const an_model_dir *dir, an_shards *shards) {
    /* Some published folders keep the index of the sharded model that they were converted from. */
    shards->name = an_model_dir_has(dir, SINGLE) ? SINGLE : INDEX;
    if (shards->name == SINGLE) {
        open_files(dir, &shards->name, 1, shards);
    } else if (an_model_dir_has(dir, INDEX)) {
        json_t *index = an_model_dir_json(dir, INDEX);
        if (index) open_shards(dir, index, shards);
        json_decref(index);
    } else if (an_model_dir_has(dir, "pytorch_model.bin") || an_model_dir_has(dir, "pytorch_model.bin.index.json")) {
        an_problems_add(
            dir->problems, ANNEAL_UNSUPPORTED, SINGLE,
            "found only pytorch_model.bin weights, expected safetensors: save the model again with transformers");
    } else {
        an_problems_add(dir->problems, ANNEAL_NOT_FOUND, SINGLE, "found no weights, expected this file or %s", INDEX);
    }
}

void an_shards_close(an_shards *shards) {
    for (size_t i = 0; i < shards->file_count; i++) an_file_close(shards->files[i]);
    free(shards->tensors.items);
    an_arena_free(&shards->tensors.arena);
    *shards = (an_shards){0};
}
