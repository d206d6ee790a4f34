/* runtime.c: the dynamic loader and the Objective-C runtime. */
#include <dlfcn.h>
#include <openssl/sha.h>
#include <stdarg.h>

#include "double/objects.h"

typedef struct {
    const char *name;
    int letter;          /* of its objects; 0 for every object, and -1 for none */
    const char *without; /* the setting that takes it away */
} class;

static const class CLASSES[] = {
    {"NSObject", 0, NULL},
    {"NSString", STRING, NULL},
    {"NSNumber", NUMBER, NULL},
    {"NSData", DATA, NULL},
    {"NSDictionary", DICTIONARY, NULL},
    {"NSArray", ARRAY, NULL},
    {"NSMutableArray", ARRAY, NULL},
    {"NSError", ERROR, NULL},
    {"NSURL", URL, NULL},
    {"NSIndexSet", INDEX_SET, NULL},
    {"_ANEIOSurfaceObject", WRAPPER, NULL},
    {"_ANERequest", REQUEST, NULL},
    {"_ANEInMemoryModelDescriptor", DESCRIPTOR, "no-route-a"},
    {"_ANEInMemoryModel", IN_MEMORY, NULL},
    {"_ANEModel", MODEL, NULL},
    {"_ANEClient", CLIENT, "no-route-b"},
    {"_ANEDeviceInfo", -1, NULL},
};

#define PUBLIC(name) "/System/Library/Frameworks/" name ".framework/" name
#define PRIVATE(name) "/System/Library/PrivateFrameworks/" name ".framework/" name

static uint8_t *sha256(const void *bytes, uint32_t length, uint8_t *digest) { return SHA256(bytes, length, digest); }

static const symbol none[] = {{0}};
static const symbol system_symbols[] = {{"sysctlbyname", (void *)system_value}, {"CC_SHA256", (void *)sha256}, {0}};
static struct library {
    const char *path;
    const symbol *symbols;
    bool opened;
} libraries[] = {
    {PRIVATE("AppleNeuralEngine"), none, false},
    {PUBLIC("Foundation"), none, false},
    {PRIVATE("Espresso"), e5rt_symbols, false},
    {PUBLIC("CoreFoundation"), core_symbols, false},
    {PUBLIC("IOSurface"), surface_symbols, false},
    {"/usr/lib/libobjc.A.dylib", runtime_symbols, false},
    {"/usr/lib/libSystem.B.dylib", system_symbols, false},
};

void *__real_dlopen(const char *path, int flags), *__real_dlsym(void *handle, const char *name);
void *__wrap_dlopen(const char *path, int flags), *__wrap_dlsym(void *handle, const char *name);

void *__wrap_dlopen(const char *path, int flags) {
    for (struct library *library = libraries; path && library < libraries + AN_COUNT(libraries); library++) {
        if (strcmp(path, library->path) != 0) continue;
        if (library->symbols == e5rt_symbols && is_set("no-route-c")) return NULL;
        enter();
        library->opened = true;
        leave();
        return library;
    }
    return __real_dlopen(path, flags);
}

void *__wrap_dlsym(void *handle, const char *name) {
    for (const struct library *library = libraries; library < libraries + AN_COUNT(libraries); library++) {
        if (handle != library) continue;
        const symbol *found = library->symbols;
        while (found->name && strcmp(found->name, name) != 0) found++;
        return found->address;
    }
    return __real_dlsym(handle, name);
}

/* ---- Classes and methods ---- */

static const class *class_named(const char *name) {
    for (const class *c = CLASSES; c < CLASSES + AN_COUNT(CLASSES); c++)
        if (strcmp(c->name, name) == 0) return c;
    return NULL;
}

static const class *as_class(word pointer) {
    return (uintptr_t)pointer - (uintptr_t)CLASSES < sizeof CLASSES ? pointer : NULL;
}

static const class *find_class(const char *name) {
    const class *c = class_named(name);
    enter();
    bool loaded = libraries[name[0] == '_' ? 0 : 1].opened;
    leave();
    return c && loaded && !(c->without && is_set(c->without)) ? c : NULL;
}

METHOD(is_kind) {
    const class *c = as_class(a[0]);
    if (!c) violation("isKindOfClass: was given no class");
    return BOOLEAN(c->letter == 0 || c->letter == (int)self->letter);
}

static const method runtime_methods[] = {{"NSObject", "-isKindOfClass:", "B24@0:8#16", ".", is_kind}, {0}};

static const method *find_method(char sign, const char *owner, int letter, const char *selector) {
    const method *const tables[] = {runtime_methods, foundation_methods, device_methods};
    for (size_t i = 0; i < AN_COUNT(tables); i++)
        for (const method *m = tables[i]; m->owner; m++) {
            if (m->selector[0] != sign || strcmp(m->selector + 1, selector) != 0) continue;
            int owners = class_named(m->owner)->letter;
            if (sign == '+' ? strcmp(m->owner, owner) == 0 : owners == 0 || owners == letter) return m;
        }
    return NULL;
}

/* Those whose types have been asked for. */
static const method *checked[128];

static const method **place_among_checked(const method *m) {
    const method **at = checked;
    while (*at && *at != m) at++;
    return at;
}

static const char *selector_named(const char *name) { return name; }
static const method *class_method(const class *c, const char *selector) {
    return find_method('+', c->name, 0, selector);
}
static const method *instance_method(const class *c, const char *selector) {
    return find_method('-', c->name, c->letter, selector);
}

static const char *encoding_of(const method *m) {
    enter();
    *place_among_checked(m) = m;
    leave();
    if (!is_set("odd-types")) return m->encoding;
    if (strcmp(m->selector, "-compileWithQoS:options:error:") == 0) return "B40@0:8d16@24^@32";
    return strcmp(m->selector, "-loadModel:options:qos:error:") == 0 ? "c48@0:8@\"_ANEModel\"16@24q32^@40"
                                                                     : m->encoding;
}

/* ---- Messages ---- */

static void check_argument(const method *m, char wanted, word argument) {
    if (wanted == '0') REQUIRE(!argument, "%s: an argument is not nil", m->selector);
    if (wanted == 'q')
        REQUIRE((unsigned)(uintptr_t)argument == 21, "%s: the quality of service is not 21", m->selector);
    if (wanted == 'e')
        REQUIRE(argument && !*(const word *)argument, "%s: the error does not start as nil", m->selector);
    if (!strchr("0qe.", wanted)) (void)expect(argument, wanted == '*' ? 0 : wanted, m->selector);
}

static word send(word receiver, const char *selector, ...) {
    if (!receiver) return NULL;
    enter();
    REQUIRE(has_pool(), "%s was sent with no autorelease pool in place", selector);
    const class *c = as_class(receiver);
    object *self = c ? NULL : expect(receiver, 0, selector);
    const method *m = c ? class_method(c, selector) : find_method('-', NULL, (int)self->letter, selector);
    if (!m) violation("unrecognised selector %s", selector);
    REQUIRE(*place_among_checked(m), "%s was sent before its types were checked", selector);
    word arguments[8] = {0};
    va_list list;
    va_start(list, selector);
    for (size_t i = 0; m->takes[i]; i++) {
        arguments[i] = va_arg(list, word);
        check_argument(m, m->takes[i], arguments[i]);
    }
    va_end(list);
    word result = m->run(self, arguments);
    leave();
    return result;
}

const symbol runtime_symbols[] = {
    {"objc_msgSend", (void *)send},
    {"objc_getClass", (void *)find_class},
    {"sel_registerName", (void *)selector_named},
    {"class_getClassMethod", (void *)class_method},
    {"class_getInstanceMethod", (void *)instance_method},
    {"method_getTypeEncoding", (void *)encoding_of},
    {"objc_autoreleasePoolPush", (void *)push_pool},
    {"objc_autoreleasePoolPop", (void *)pop_pool},
    {0},
};
