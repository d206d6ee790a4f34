/* surfaces.c: IOSurface. A surface's memory can be touched only while it is locked, and written only if locked to
 * write. */
#include <sys/mman.h>

#include "double/objects.h"

#define KEY(name)                                                                                                      \
    static object *const name = &(object) { .magic = ALIVE, .letter = STRING, .bytes = "IOSurface" #name }
KEY(Width);
KEY(Height);
KEY(BytesPerElement);
KEY(BytesPerRow);
KEY(AllocSize);
KEY(PixelFormat);

static long property(const object *properties, const object *key) {
    return expect(get(properties, key->bytes), NUMBER, key->bytes)->number;
}

static void protect(const object *surface) {
    int access = surface->locked == 1 ? PROT_READ | PROT_WRITE : surface->locked ? PROT_READ : PROT_NONE;
    REQUIRE(mprotect(surface->bytes, surface->length, access) == 0, "mprotect failed");
}

static object *create(const object *properties) {
    enter();
    long bytes = property(expect(properties, DICTIONARY, "IOSurfaceCreate"), AllocSize);
    REQUIRE(bytes > 0 && property(properties, Width) == bytes && property(properties, BytesPerRow) == bytes &&
                property(properties, Height) == 1 && property(properties, BytesPerElement) == 1 &&
                property(properties, PixelFormat) == 0,
            "a surface is not one row of bytes");
    object *surface = fails("IOSurfaceCreate", WORK) ? NULL : new_owned(SURFACE);
    if (surface) {
        surface->length = (size_t)bytes;
        surface->bytes = an_pages_alloc(surface->length, false);
        if (!surface->bytes) violation("out of memory");
        memset(surface->bytes, 0x7E, surface->length); /* NaN, unless the caller zeroes it */
        protect(surface);
    }
    leave();
    return surface;
}

static int lock(object *surface, uint32_t options, const uint32_t *seed) {
    enter();
    REQUIRE(!expect(surface, SURFACE, "IOSurfaceLock")->locked && options <= 1 && !seed,
            "a surface was locked twice, or oddly");
    bool failed = fails("IOSurfaceLock", LOCKING);
    if (!failed) surface->locked = 1 + (int)options;
    protect(surface);
    leave();
    return failed ? -1 : 0;
}

static int unlock(object *surface, uint32_t options, const uint32_t *seed) {
    enter();
    REQUIRE(expect(surface, SURFACE, "IOSurfaceUnlock")->locked == 1 + (int)options && !seed,
            "a surface was not unlocked as it was locked");
    surface->locked = 0;
    protect(surface);
    leave();
    return 0;
}

static void *address_of(const object *surface) { return expect(surface, SURFACE, "IOSurfaceGetBaseAddress")->bytes; }
static size_t size_of(const object *surface) { return expect(surface, SURFACE, "IOSurfaceGetAllocSize")->length; }

static void release_surface(object *surface) {
    enter();
    release(expect(surface, SURFACE, "CFRelease"));
    leave();
}

#define KEY_SYMBOL(name)                                                                                               \
    { "kIOSurface" #name, (void *)&(name) }
const symbol surface_symbols[] = {
    {"IOSurfaceCreate", (void *)create},
    {"IOSurfaceLock", (void *)lock},
    {"IOSurfaceUnlock", (void *)unlock},
    {"IOSurfaceGetBaseAddress", (void *)address_of},
    {"IOSurfaceGetAllocSize", (void *)size_of},
    KEY_SYMBOL(Width),
    KEY_SYMBOL(Height),
    KEY_SYMBOL(BytesPerElement),
    KEY_SYMBOL(BytesPerRow),
    KEY_SYMBOL(AllocSize),
    KEY_SYMBOL(PixelFormat),
    {0},
};
const symbol core_symbols[] = {{"CFRelease", (void *)release_surface}, {0}};
