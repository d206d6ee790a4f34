/* objects.c: reference counts, autorelease pools, and the Foundation classes. */
#include "double/objects.h"

#include <stdlib.h>

typedef struct pool {
    object held;
    struct pool *outer;
} pool;

static _Thread_local pool *innermost;

object *expect(const void *pointer, int letter, const char *what) {
    object *o = (object *)pointer;
    if ((uintptr_t)o < 4096 || o->magic != ALIVE) violation("%s: not a live object", what);
    REQUIRE(!letter || (int)o->letter == letter, "%s: an object of class %c, expected %c", what, o->letter, letter);
    return o;
}

static void append(object *holder, object *item) {
    if (!an_reserve(&holder->items, &holder->capacity, holder->count + 1, sizeof(object *))) violation("out of memory");
    holder->items[holder->count++] = item;
}

static long *count_for(class_letter letter) { return letter == SURFACE ? &counts.surfaces : &counts.objects; }

object *new_owned(class_letter letter) {
    object *o = allocate(sizeof *o);
    *o = (object){.magic = ALIVE, .letter = letter, .references = 1};
    *count_for(letter) += 1;
    return o;
}

object *new_object(class_letter letter) {
    if (!innermost) violation("an object was made with no autorelease pool in place");
    object *o = new_owned(letter);
    append(&innermost->held, o);
    return o;
}

object *new_bytes(class_letter letter, const void *bytes, size_t length) {
    object *o = new_object(letter);
    o->bytes = memcpy(allocate(length), bytes, length);
    o->length = length;
    return o;
}

object *new_string(const char *text) { return new_bytes(STRING, text, strlen(text)); }

object *new_number(long value) {
    object *o = new_object(NUMBER);
    o->number = value;
    return o;
}

object *hold(object *holder, object *item) {
    if (item->references > 0) item->references++;
    append(holder, item);
    return holder;
}

void put(object *dictionary, const char *key, object *value) { hold(hold(dictionary, new_string(key)), value); }

object *get(const object *dictionary, const char *key) {
    for (size_t i = 0; i < dictionary->count; i += 2)
        if (strcmp(dictionary->items[i]->bytes, key) == 0) return dictionary->items[i + 1];
    return NULL;
}

static void let_go(object *holder) {
    for (size_t i = 0; i < holder->count; i++) release(expect(holder->items[i], 0, "an object was released too often"));
    free(holder->items);
}

void release(object *o) {
    if (o->references == 0) return;
    o->references--;
    if (o->references > 0) return;
    REQUIRE(!o->loaded, "a model was released while it was loaded");
    REQUIRE(!o->locked, "a surface was released while it was locked");
    let_go(o);
    free_compiled(o->program);
    if (o->letter == SURFACE)
        an_pages_free(o->bytes, o->length);
    else
        free(o->bytes);
    *count_for(o->letter) -= 1;
    *(volatile uint32_t *)&o->magic = 0;
    free(o);
}

/* ---- Pools ---- */

bool has_pool(void) { return innermost != NULL; }

void *push_pool(void) {
    enter();
    pool *p = allocate(sizeof *p);
    p->outer = innermost;
    counts.pools++;
    leave();
    innermost = p;
    return p;
}

void pop_pool(void *token) {
    if (!token || token != innermost) violation("a pool was popped out of order, or on another thread");
    enter();
    let_go(&innermost->held);
    innermost = innermost->outer;
    free(token);
    counts.pools--;
    if (counts.pools == 0 && counts.programs == 0) publish();
    leave();
}

/* ---- Foundation ---- */

METHOD(retain) {
    if (self->references > 0) self->references++;
    return self;
}

METHOD(drop) {
    release(self);
    return NULL;
}

METHOD(add) {
    hold(self, (object *)a[0]);
    return NULL;
}

METHOD(description) { return new_string(self->letter == ERROR ? self->bytes : "an object"); }
METHOD(make_string) { return new_string(a[0]); }
METHOD(text_of) { return self->bytes; }
METHOD(make_number) { return new_number((long)(uintptr_t)a[0]); }
METHOD(number_of) { return WORD(self->number); }
METHOD(make_data) { return new_bytes(DATA, a[0], (uintptr_t)a[1]); }
METHOD(look_up) { return get(self, ((const object *)a[0])->bytes); }
METHOD(make_array) { return new_object(ARRAY); }
METHOD(count_of) { return WORD(self->letter == ARRAY ? self->count : self->length); }
METHOD(make_url) { return new_bytes(URL, ((const object *)a[0])->bytes, ((const object *)a[0])->length); }

METHOD(item_at) {
    REQUIRE((uintptr_t)a[0] < self->count, "an index is beyond its array");
    return self->items[(uintptr_t)a[0]];
}

METHOD(make_dictionary) {
    object *made = new_object(DICTIONARY);
    const word *values = a[0], *keys = a[1];
    for (size_t i = 0; i < (uintptr_t)a[2]; i++)
        hold(hold(made, expect(keys[i], STRING, "a dictionary's key")), expect(values[i], 0, "a dictionary's value"));
    return made;
}

const method foundation_methods[] = {
    {"NSObject", "-retain", "@16@0:8", "", retain},
    {"NSObject", "-release", "Vv16@0:8", "", drop},
    {"NSObject", "-description", "@16@0:8", "", description},
    {"NSString", "+stringWithUTF8String:", "@24@0:8r*16", ".", make_string},
    {"NSString", "-UTF8String", "r*16@0:8", "", text_of},
    {"NSNumber", "+numberWithUnsignedLong:", "@24@0:8Q16", ".", make_number},
    {"NSNumber", "-longLongValue", "q16@0:8", "", number_of},
    {"NSData", "+dataWithBytes:length:", "@32@0:8r^v16Q24", "..", make_data},
    {"NSDictionary", "+dictionaryWithObjects:forKeys:count:", "@40@0:8r^@16r^@24Q32", "...", make_dictionary},
    {"NSDictionary", "-objectForKey:", "@24@0:8@16", "S", look_up},
    {"NSMutableArray", "+arrayWithCapacity:", "@24@0:8Q16", ".", make_array},
    {"NSMutableArray", "-addObject:", "v24@0:8@16", "*", add},
    {"NSArray", "-count", "Q16@0:8", "", count_of},
    {"NSArray", "-objectAtIndex:", "@24@0:8Q16", ".", item_at},
    {"NSError", "-code", "q16@0:8", "", number_of},
    {"NSURL", "+fileURLWithPath:isDirectory:", "@28@0:8@16B24", "S.", make_url},
    {"NSIndexSet", "-firstIndex", "Q16@0:8", "", number_of},
    {"NSIndexSet", "-count", "Q16@0:8", "", count_of},
    {0},
};
