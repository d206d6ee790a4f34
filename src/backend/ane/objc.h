/* objc.h: Objective-C messages from C. A selector that does not exist raises an exception that C cannot catch, so every
 * message is listed here, and checked before it is first sent. */
#pragma once

#include "base/memory.h"

typedef void *an_objc_id;

typedef enum { AN_FOUNDATION, AN_REQUESTS, AN_IN_MEMORY, AN_CLIENT, AN_PROCEDURES, AN_DEVICE_INFO } an_objc_group;

/* Name, group, class, selector with its sign, and the type encoding that we expect. */
#define AN_MESSAGES(M)                                                                                                 \
    M(RETAIN, FOUNDATION, "NSObject", "-retain", "@@:")                                                                \
    M(RELEASE, FOUNDATION, "NSObject", "-release", "v@:")                                                              \
    M(IS_KIND, FOUNDATION, "NSObject", "-isKindOfClass:", "B@:#")                                                      \
    M(DESCRIPTION, FOUNDATION, "NSObject", "-description", "@@:")                                                      \
    M(STRING, FOUNDATION, "NSString", "+stringWithUTF8String:", "@@:*")                                                \
    M(UTF8, FOUNDATION, "NSString", "-UTF8String", "*@:")                                                              \
    M(NUMBER, FOUNDATION, "NSNumber", "+numberWithUnsignedLong:", "@@:Q")                                              \
    M(NUMBER_VALUE, FOUNDATION, "NSNumber", "-longLongValue", "q@:")                                                   \
    M(DATA, FOUNDATION, "NSData", "+dataWithBytes:length:", "@@:^vQ")                                                  \
    M(DICTIONARY, FOUNDATION, "NSDictionary", "+dictionaryWithObjects:forKeys:count:", "@@:^@^@Q")                     \
    M(LOOK_UP, FOUNDATION, "NSDictionary", "-objectForKey:", "@@:@")                                                   \
    M(ARRAY, FOUNDATION, "NSMutableArray", "+arrayWithCapacity:", "@@:Q")                                              \
    M(APPEND, FOUNDATION, "NSMutableArray", "-addObject:", "v@:@")                                                     \
    M(COUNT, FOUNDATION, "NSArray", "-count", "Q@:")                                                                   \
    M(ITEM, FOUNDATION, "NSArray", "-objectAtIndex:", "@@:Q")                                                          \
    M(ERROR_CODE, FOUNDATION, "NSError", "-code", "q@:")                                                               \
    M(URL, FOUNDATION, "NSURL", "+fileURLWithPath:isDirectory:", "@@:@B")                                              \
    M(FIRST_INDEX, FOUNDATION, "NSIndexSet", "-firstIndex", "Q@:")                                                     \
    M(INDEX_COUNT, FOUNDATION, "NSIndexSet", "-count", "Q@:")                                                          \
    M(WRAP_SURFACE, REQUESTS, "_ANEIOSurfaceObject", "+objectWithIOSurface:", "@@:^{__IOSurface=}")                    \
    M(REQUEST, REQUESTS, "_ANERequest",                                                                                \
      "+requestWithInputs:inputIndices:outputs:outputIndices:weightsBuffer:perfStats:procedureIndex:", "@@:@@@@@@@")   \
    M(DESCRIPTOR, IN_MEMORY, "_ANEInMemoryModelDescriptor", "+modelWithMILText:weights:optionsPlist:", "@@:@@@")       \
    M(IN_MEMORY_MODEL, IN_MEMORY, "_ANEInMemoryModel", "+inMemoryModelWithDescriptor:", "@@:@")                        \
    M(IDENTIFIER, IN_MEMORY, "_ANEInMemoryModel", "-hexStringIdentifier", "@@:")                                       \
    M(LOCAL_PATH, IN_MEMORY, "_ANEInMemoryModel", "-localModelPath", "@@:")                                            \
    M(IS_COMPILED, IN_MEMORY, "_ANEInMemoryModel", "-compiledModelExists", "B@:")                                      \
    M(PURGE, IN_MEMORY, "_ANEInMemoryModel", "-purgeCompiledModel", "v@:")                                             \
    M(COMPILE, IN_MEMORY, "_ANEInMemoryModel", "-compileWithQoS:options:error:", "B@:I@^@")                            \
    M(LOAD, IN_MEMORY, "_ANEInMemoryModel", "-loadWithQoS:options:error:", "B@:I@^@")                                  \
    M(ATTRIBUTES, IN_MEMORY, "_ANEInMemoryModel", "-modelAttributes", "@@:")                                           \
    M(EVALUATE, IN_MEMORY, "_ANEInMemoryModel", "-evaluateWithQoS:options:request:error:", "B@:I@@^@")                 \
    M(UNLOAD, IN_MEMORY, "_ANEInMemoryModel", "-unloadWithQoS:error:", "B@:I^@")                                       \
    M(CONNECTION, CLIENT, "_ANEClient", "+sharedConnection", "@@:")                                                    \
    M(MODEL_AT, CLIENT, "_ANEModel", "+modelAtURL:key:", "@@:@@")                                                      \
    M(MODEL_ATTRIBUTES, CLIENT, "_ANEModel", "-modelAttributes", "@@:")                                                \
    M(CLIENT_IS_COMPILED, CLIENT, "_ANEClient", "-compiledModelExistsFor:", "B@:@")                                    \
    M(CLIENT_PURGE, CLIENT, "_ANEClient", "-purgeCompiledModel:", "v@:@")                                              \
    M(CLIENT_COMPILE, CLIENT, "_ANEClient", "-compileModel:options:qos:error:", "B@:@@I^@")                            \
    M(CLIENT_LOAD, CLIENT, "_ANEClient", "-loadModel:options:qos:error:", "B@:@@I^@")                                  \
    M(CLIENT_UNLOAD, CLIENT, "_ANEClient", "-unloadModel:options:qos:error:", "B@:@@I^@")                              \
    M(CLIENT_EVALUATE, CLIENT, "_ANEClient", "-evaluateWithModel:options:request:qos:error:", "B@:@@@I^@")             \
    M(INNER_MODEL, PROCEDURES, "_ANEInMemoryModel", "-model", "@@:")                                                   \
    M(INPUT_SYMBOLS, PROCEDURES, "_ANEModel", "-inputSymbolIndicesForProcedureIndex:", "@@:I")                         \
    M(OUTPUT_SYMBOLS, PROCEDURES, "_ANEModel", "-outputSymbolIndicesForProcedureIndex:", "@@:I")                       \
    M(HAS_ANE, DEVICE_INFO, "_ANEDeviceInfo", "+hasANE", "B@:")                                                        \
    M(IS_VIRTUAL, DEVICE_INFO, "_ANEDeviceInfo", "+isVirtualMachine", "B@:")                                           \
    M(CORES, DEVICE_INFO, "_ANEDeviceInfo", "+numANECores", "I@:")                                                     \
    M(ARCHITECTURE, DEVICE_INFO, "_ANEDeviceInfo", "+aneArchitectureType", "@@:")

#define AN_MESSAGE_NAME(name, ...) AN_MSG_##name,
typedef enum { AN_MESSAGES(AN_MESSAGE_NAME) AN_MSG_TOTAL } an_objc_message;

enum { AN_SURFACE_KEYS = 6 };

typedef struct {
    void (*send)(void);
    an_objc_id (*find_class)(const char *name);
    void *(*find_selector)(const char *name);
    void *(*class_method)(an_objc_id owner, void *selector);
    void *(*instance_method)(an_objc_id owner, void *selector);
    const char *(*encoding)(void *method);
    void *(*push_pool)(void);
    void (*pop_pool)(void *pool);
    void (*release)(void *object); /* CFRelease */
    void *(*surface_new)(an_objc_id properties);
    void *(*surface_address)(void *surface);
    size_t (*surface_size)(void *surface);
    int (*surface_lock)(void *surface, uint32_t options, uint32_t *seed);
    int (*surface_unlock)(void *surface, uint32_t options, uint32_t *seed);
    an_objc_id
        *surface_keys[AN_SURFACE_KEYS]; /* width, bytes in a row, size, height, bytes in an element, pixel format */
    an_objc_id classes[AN_MSG_TOTAL];
    void *selectors[AN_MSG_TOTAL]; /* NULL until checked */
} an_objc;

/* The process's one instance, for routes A and B. It is filled in while the device is being set up. */
extern an_objc an_apple;

/* Looks up functions or variables, into the pointers that `to` points at. The library stays loaded. */
typedef struct {
    const char *name;
    void *to;
} an_library_symbol;
an_code an_library_load(const char *library, const an_library_symbol *symbols, size_t count, an_error *error);

#define AN_ANE_FRAMEWORK "/System/Library/PrivateFrameworks/AppleNeuralEngine.framework/AppleNeuralEngine"

/* Loads the runtime and the frameworks, and checks Foundation's messages. */
an_code an_objc_open(an_objc *objc, an_error *error);
/* The encodings above are mostly inferred, so only the number of arguments and their registers are compared. Any other
 * difference is added to `notes`, which may be NULL. */
an_code an_objc_check(an_objc *objc, an_objc_group group, an_buffer *notes, an_error *error);

/* Every argument and result travels in an integer register. A class message ignores `receiver`. */
uintptr_t an_objc_send(const an_objc *objc, an_objc_id receiver, an_objc_message message, const void *const *arguments);
#define AN_WORD(number) ((const void *)(uintptr_t)(number))
#define AN_SEND_WORD(objc, receiver, ...) AN_SEND_LIST(objc, receiver, __VA_ARGS__, NULL)
#define AN_SEND_LIST(objc, receiver, message, ...)                                                                     \
    an_objc_send(objc, receiver, AN_MSG_##message, (const void *[8]){__VA_ARGS__})
#define AN_SEND(...) ((an_objc_id)AN_SEND_WORD(__VA_ARGS__))
#define AN_ASK(...) ((uint8_t)AN_SEND_WORD(__VA_ARGS__) != 0) /* the rest of a BOOL's register is undefined */

/* These give nil for nil, and for an object of another class. What they make is autoreleased. */
an_objc_id an_objc_of_class(const an_objc *objc, an_objc_id object, an_objc_message of_that_class);
const char *an_objc_text(const an_objc *objc, an_objc_id string);
an_objc_id an_objc_entry(const an_objc *objc, an_objc_id dictionary, const char *key);
/* Nil if any key or value is. */
an_objc_id an_objc_dictionary(const an_objc *objc, const an_objc_id *keys, const an_objc_id *values, size_t count);
