#include "backend/ane/objc.h"

#include <dlfcn.h>

#include "base/assert.h"

#define FRAMEWORK(name) "/System/Library/Frameworks/" name ".framework/" name
#define MESSAGE(name, group, owner, selector, encoding) {AN_##group, owner, selector, encoding},

static const struct {
    an_objc_group group;
    const char *owner, *selector, *encoding;
} MESSAGES[] = {AN_MESSAGES(MESSAGE)};

an_objc an_apple;

an_code an_library_load(const char *library, const an_library_symbol *symbols, size_t count, an_error *error) {
    void *handle = dlopen(library, RTLD_NOW);
    if (!handle) return an_fail(error, ANNEAL_UNAVAILABLE, "this system has no %s", library);
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(handle, symbols[i].name);
        if (!address) return an_fail(error, ANNEAL_UNAVAILABLE, "%s has no %s", library, symbols[i].name);
        memcpy(symbols[i].to, &address, sizeof address);
    }
    return ANNEAL_OK;
}

an_code an_objc_open(an_objc *o, an_error *error) {
    const an_library_symbol runtime[] = {{"objc_msgSend", &o->send},
                                         {"objc_getClass", &o->find_class},
                                         {"sel_registerName", &o->find_selector},
                                         {"class_getClassMethod", &o->class_method},
                                         {"class_getInstanceMethod", &o->instance_method},
                                         {"method_getTypeEncoding", &o->encoding},
                                         {"objc_autoreleasePoolPush", &o->push_pool},
                                         {"objc_autoreleasePoolPop", &o->pop_pool}};
    const an_library_symbol surfaces[] = {
        {"IOSurfaceCreate", &o->surface_new},           {"IOSurfaceGetBaseAddress", &o->surface_address},
        {"IOSurfaceGetAllocSize", &o->surface_size},    {"IOSurfaceLock", &o->surface_lock},
        {"IOSurfaceUnlock", &o->surface_unlock},        {"kIOSurfaceWidth", &o->surface_keys[0]},
        {"kIOSurfaceBytesPerRow", &o->surface_keys[1]}, {"kIOSurfaceAllocSize", &o->surface_keys[2]},
        {"kIOSurfaceHeight", &o->surface_keys[3]},      {"kIOSurfaceBytesPerElement", &o->surface_keys[4]},
        {"kIOSurfacePixelFormat", &o->surface_keys[5]}};
    AN_TRY(an_library_load("/usr/lib/libobjc.A.dylib", runtime, AN_COUNT(runtime), error));
    AN_TRY(an_library_load(FRAMEWORK("Foundation"), NULL, 0, error));
    AN_TRY(an_library_load(FRAMEWORK("CoreFoundation"), &(an_library_symbol){"CFRelease", &o->release}, 1, error));
    AN_TRY(an_library_load(FRAMEWORK("IOSurface"), surfaces, AN_COUNT(surfaces), error));
    AN_TRY(an_library_load(AN_ANE_FRAMEWORK, NULL, 0, error));
    return an_objc_check(o, AN_FOUNDATION, NULL, error);
}

/* ---- Type encodings ---- */

#define QUALIFIERS "rnNoORVA"

static const char *skip_type(const char *at) {
    at += strspn(at, "^" QUALIFIERS);
    if (*at == '@' && at[1] == '"' && strchr(at + 2, '"')) return strchr(at + 2, '"') + 1;
    if (*at == '@' && at[1] == '?') return at + 2;
    int depth = 0;
    while (*at) {
        if (strchr("{([", *at)) depth++;
        if (strchr("})]", *at)) depth--;
        at++;
        if (depth <= 0) break;
    }
    return at;
}

typedef struct {
    char plain[96];     /* without offsets and qualifiers */
    char registers[16]; /* for each type: an integer, a float, a struct or void */
} signature;

static char register_kind(char type) {
    if (type == 'v') return 'v';
    if (strchr("fdD", type)) return 'f';
    return strchr("{([", type) ? 's' : 'i';
}

static signature read_encoding(const char *at) {
    signature s = {0};
    for (size_t count = 0; count + 1 < sizeof s.registers; count++) {
        at += strspn(at, QUALIFIERS "0123456789");
        if (!*at) break;
        const char *end = skip_type(at);
        s.registers[count] = register_kind(*at);
        strncat(s.plain, at, an_min((size_t)(end - at), sizeof s.plain - 1 - strlen(s.plain)));
        at = end;
    }
    return s;
}

static an_code check_message(an_objc *o, an_objc_message m, an_buffer *notes, an_error *error) {
    const char *owner = MESSAGES[m].owner, *name = MESSAGES[m].selector;
    an_objc_id found = o->find_class(owner);
    if (!found) return an_fail(error, ANNEAL_UNAVAILABLE, "there is no class %s", owner);
    void *selector = o->find_selector(name + 1);
    void *method = name[0] == '+' ? o->class_method(found, selector) : o->instance_method(found, selector);
    const char *encoding = method ? o->encoding(method) : NULL;
    if (!encoding) return an_fail(error, ANNEAL_UNAVAILABLE, "there is no method %c[%s %s]", name[0], owner, name + 1);
    signature real = read_encoding(encoding), expected = read_encoding(MESSAGES[m].encoding);
    if (expected.registers[0] == 'v' && real.registers[0] == 'i') real.registers[0] = 'v'; /* a result may be ignored */
    if (strcmp(real.registers, expected.registers) != 0)
        return an_fail(error, ANNEAL_UNAVAILABLE, "%c[%s %s] has the types %s, expected %s", name[0], owner, name + 1,
                       real.plain, expected.plain);
    if (notes && strcmp(real.plain, expected.plain) != 0)
        an_buffer_printf(notes, "%c[%s %s] has the types %s, which pass as %s\n", name[0], owner, name + 1, real.plain,
                         expected.plain);
    o->classes[m] = found;
    o->selectors[m] = selector;
    return ANNEAL_OK;
}

an_code an_objc_check(an_objc *o, an_objc_group group, an_buffer *notes, an_error *error) {
    for (an_objc_message m = 0; m < AN_MSG_TOTAL; m++)
        if (MESSAGES[m].group == group && (notes || !o->selectors[m])) AN_TRY(check_message(o, m, notes, error));
    return ANNEAL_OK;
}

/* ---- Sending ---- */

typedef const void *word;

/* objc_msgSend is not variadic: it must be called through a pointer with the method's own arguments. */
uintptr_t an_objc_send(const an_objc *o, an_objc_id receiver, an_objc_message message, const void *const *a) {
    void *selector = o->selectors[message];
    if (MESSAGES[message].selector[0] == '+') receiver = o->classes[message];
    if (!receiver || !selector) return 0;
    size_t count = 0;
    for (const char *at = MESSAGES[message].selector; *at; at++)
        if (*at == ':') count++;
    switch (count) {
    case 0: return ((uintptr_t(*)(an_objc_id, void *))o->send)(receiver, selector);
    case 1: return ((uintptr_t(*)(an_objc_id, void *, word))o->send)(receiver, selector, a[0]);
    case 2: return ((uintptr_t(*)(an_objc_id, void *, word, word))o->send)(receiver, selector, a[0], a[1]);
    case 3: return ((uintptr_t(*)(an_objc_id, void *, word, word, word))o->send)(receiver, selector, a[0], a[1], a[2]);
    case 4:
        return ((uintptr_t(*)(an_objc_id, void *, word, word, word, word))o->send)(receiver, selector, a[0], a[1], a[2],
                                                                                   a[3]);
    case 5:
        return ((uintptr_t(*)(an_objc_id, void *, word, word, word, word, word))o->send)(receiver, selector, a[0], a[1],
                                                                                         a[2], a[3], a[4]);
    case 7:
        return ((uintptr_t(*)(an_objc_id, void *, word, word, word, word, word, word, word))o->send)(
            receiver, selector, a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
    default: AN_ASSERT(!"AN_MESSAGES has no selector with this many arguments"); return 0;
    }
}

an_objc_id an_objc_of_class(const an_objc *o, an_objc_id object, an_objc_message of_that_class) {
    return o->classes[of_that_class] && AN_ASK(o, object, IS_KIND, o->classes[of_that_class]) ? object : NULL;
}

const char *an_objc_text(const an_objc *o, an_objc_id string) {
    return AN_SEND(o, an_objc_of_class(o, string, AN_MSG_UTF8), UTF8);
}

an_objc_id an_objc_entry(const an_objc *o, an_objc_id dictionary, const char *key) {
    an_objc_id name = AN_SEND(o, NULL, STRING, key);
    return name ? AN_SEND(o, an_objc_of_class(o, dictionary, AN_MSG_LOOK_UP), LOOK_UP, name) : NULL;
}

an_objc_id an_objc_dictionary(const an_objc *o, const an_objc_id *keys, const an_objc_id *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!keys[i] || !values[i]) return NULL;
    return AN_SEND(o, NULL, DICTIONARY, values, keys, AN_WORD(count));
}
