/* objects.h: counted objects, and the classes that answer messages. */
#pragma once

#include "double/double.h"

/* A letter each, which is how a method names the arguments that it takes. */
typedef enum {
    STRING = 'S',
    NUMBER = 'N',
    DATA = 'D',
    DICTIONARY = 'Y',
    ARRAY = 'A',
    ERROR = 'E',
    URL = 'U',
    INDEX_SET = 'X',
    SURFACE = 'F',
    WRAPPER = 'W',
    REQUEST = 'R',
    DESCRIPTOR = 'P',
    IN_MEMORY = 'I',
    MODEL = 'M',
    CLIENT = 'C',
} class_letter;

typedef struct object {
    uint32_t magic;
    class_letter letter;
    long references;       /* 0 for a constant */
    char *bytes;           /* text or data */
    size_t length;         /* of those, or of an index set */
    long number;           /* a value, an error's code or a first index */
    struct object **items; /* all that it holds; a dictionary's keys and values in turn */
    size_t count, capacity;
    int locked;        /* of a surface: 1 + the options */
    compiled *program; /* of a model */
    bool loaded, purged;
} object;

enum { ALIVE = 0x0B7EC75 };

/* ---- objects.c ---- */

/* Checks that it is a live object of that class; any class, for 0. */
object *expect(const void *pointer, int letter, const char *what);
object *new_owned(class_letter letter);
/* These are autoreleased. */
object *new_object(class_letter letter);
object *new_bytes(class_letter letter, const void *bytes, size_t length);
object *new_string(const char *text);
object *new_number(long value);
/* Retains the item, and gives the holder. */
object *hold(object *holder, object *item);
void put(object *dictionary, const char *key, object *value);
object *get(const object *dictionary, const char *key);
void release(object *o);

void *push_pool(void);
void pop_pool(void *pool);
bool has_pool(void);

/* ---- Methods ---- */

typedef const void *word;
typedef struct {
    const char *owner, *selector, *encoding;
    /* For each argument: a class's letter, '*' any object, '0' nil, 'q' a quality of service, 'e' the address of a nil
     * error, '.' anything. */
    const char *takes;
    word (*run)(object *self, const word *arguments); /* `self` is NULL for a class */
} method;

/* Each ends with a NULL owner. */
extern const method foundation_methods[], device_methods[];
#define METHOD(name) static word name(__attribute__((unused)) object *self, __attribute__((unused)) const word *a)
#define WORD(number) ((word)(uintptr_t)(number))
/* Only the low byte of a BOOL is defined. */
#define BOOLEAN(flag) WORD(0xDEAD00 | (flag))
