/* anneal.h: run language models from their Hugging Face folders, and MIL programs.
 *
 * Conventions
 *   - A function that can fail returns an anneal_code and, if `error` is not NULL, explains itself there. On failure
 *     every `out` pointer is set to NULL. The library never exits, aborts or prints.
 *   - Text is UTF-8. Arguments are borrowed for the call only.
 *   - Structs that you fill begin with `struct_size`. Start from their *_defaults() function, so that your program
 *     keeps working when fields are added.
 *   - Structs that the library fills grow only at the end: never copy or allocate them.
 *   - Every function on a model may be called from any thread at any time, except anneal_model_free. That holds
 *     inside callbacks too, with two that are refused: a load from within a load, and a chat turn from within a turn.
 *   - Every *_free function accepts NULL.
 *   - The last line of each function's comment says which threads may call it, and who owns what it gives.
 */
#ifndef ANNEAL_H
#define ANNEAL_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ANNEAL_VERSION "0.1.0"
#define ANNEAL_API __attribute__((visibility("default")))

/* The version of the library in use, which may be newer than ANNEAL_VERSION.
 * Any thread. The string is static. */
ANNEAL_API const char *anneal_version(void);

/* What a user should be told before the Neural Engine is used. In Simplified Chinese for a `language` that begins with
 * "zh", and otherwise in English.
 * Any thread. The string is static. */
ANNEAL_API const char *anneal_ane_notice(const char *language);

/* ---- Errors ---- */

typedef enum {
    ANNEAL_OK = 0,
    ANNEAL_INVALID = 1,     /* an argument or a file is wrong */
    ANNEAL_UNSUPPORTED = 2, /* well formed, but not something anneal implements */
    ANNEAL_NOT_FOUND = 3,   /* a file, folder or name does not exist */
    ANNEAL_IO = 4,          /* it exists, but reading or writing failed */
    ANNEAL_NO_MEMORY = 5,   /* an allocation failed, or the work would pass the memory limit */
    ANNEAL_TOO_LONG = 6,    /* the prompt and the room to answer exceed the context */
    ANNEAL_LIMIT = 7,       /* input exceeds a stated limit other than the context */
    ANNEAL_UNAVAILABLE = 8, /* the backend cannot run on this machine */
    ANNEAL_NOT_LOADED = 9,  /* the model holds no weights */
    ANNEAL_CANCELLED = 10,  /* a load or an evaluation was cancelled; a cancelled generation is a result instead */
    ANNEAL_BACKEND = 11,    /* the backend failed, or produced numbers that are not finite */
} anneal_code;

typedef struct {
    anneal_code code;
    char message[1024];
} anneal_error;

/* ---- Validation ---- */

typedef struct {
    anneal_code code;    /* ANNEAL_OK for a warning */
    const char *file;    /* relative to the folder */
    const char *message; /* what was found and what was expected */
} anneal_problem;

typedef struct {
    size_t error_count; /* the folder loads only if this is 0 */
    size_t problem_count;
    const anneal_problem *const *problems;
    const char *architecture; /* config.json's model_type, or "" if it could not be read */
    uint64_t parameters;
    uint64_t weight_bytes; /* as stored */
} anneal_report;

/* Checks a folder without reading its weights or touching a device. Returns the first error's code, if there is one;
 * unlike other functions it then still gives a report, unless memory ran out. `out` may be NULL.
 * Any thread. Free the report with anneal_report_free. */
ANNEAL_API anneal_code anneal_validate(const char *folder, anneal_report **out, anneal_error *error);
/* Any thread, once no other reads it. Its problems and strings go with it. */
ANNEAL_API void anneal_report_free(anneal_report *report);

/* ---- Models ---- */

typedef struct anneal_model anneal_model;

typedef enum {
    ANNEAL_WEIGHTS_EXACT = 0, /* the values in the folder, unchanged */
    ANNEAL_WEIGHTS_INT8 = 1,
    ANNEAL_WEIGHTS_INT4 = 2,
} anneal_weights;

/* Called on the loading thread with a fraction that rises to 1, and may repeat. Return false to cancel the load. */
typedef bool (*anneal_progress_fn)(double fraction, void *user);

typedef struct {
    size_t struct_size;
    const char *backend; /* names in order of preference, separated by commas; NULL means "auto" */
    anneal_weights weights;
    int32_t context;             /* tokens in one sequence; 0 means the model's own, up to 32,768 */
    int32_t threads;             /* 0 means the fast cores that this process may use */
    int32_t prefill_chunk;       /* most tokens in one step; 0 means the default */
    bool no_draft;               /* never draft tokens from the context */
    bool no_prefix_cache;        /* keep nothing between requests */
    bool text_only;              /* load the tokenizer and template alone: enough to tokenize, not to generate */
    uint64_t memory_limit;       /* bytes for weights and sequences; 0 means what the machine or cgroup has */
    uint64_t prefix_cache_bytes; /* most bytes kept between requests; 0 means the default */
    anneal_progress_fn progress;
    void *progress_user;
} anneal_load_options;

/* Any thread. Nothing to free. */
static inline anneal_load_options anneal_load_defaults(void) {
    anneal_load_options defaults;
    memset(&defaults, 0, sizeof defaults);
    defaults.struct_size = sizeof defaults;
    return defaults;
}

/* A handle with nothing loaded. Returns NULL if memory ran out.
 * Any thread. Free it with anneal_model_free. */
ANNEAL_API anneal_model *anneal_model_new(void);
/* Unloads and frees. Its streams must be closed.
 * One thread, as the last call on the model. Results and descriptions that it gave stay yours. */
ANNEAL_API void anneal_model_free(anneal_model *model);

/* Validates and loads a folder. `options` may be NULL. A model already in the handle is unloaded only once the new
 * folder has passed validation. A failed load leaves nothing behind.
 * Any thread. The model owns what it loads, and keeps no pointer of yours. */
ANNEAL_API anneal_code anneal_load(anneal_model *model, const char *folder, const anneal_load_options *options,
                                   anneal_error *error);
/* Loads the same folder again with another list of backends, or the same one to give a failed backend another try. It
 * cancels what is running, as a load does, but keeps the conversation.
 * Any thread. The list is copied. */
ANNEAL_API anneal_code anneal_set_backends(anneal_model *model, const char *list, anneal_error *error);
/* Any thread. Another may change the answer at once. */
ANNEAL_API bool anneal_is_loaded(anneal_model *model);
/* Cancels what is running, waits for it to stop, and returns the model's memory to the system. Streams that are
 * open can still be read and must be closed; the tokenizer's memory goes with the last of them.
 * Any thread. The handle stays yours. */
ANNEAL_API void anneal_unload(anneal_model *model);
/* Forgets the conversation and the prefix cache. The weights stay.
 * Any thread. The model keeps owning its weights. */
ANNEAL_API void anneal_reset(anneal_model *model);
/* Cancels the load or the requests under way, on the CPU within 100 ms. Later calls are not affected. It never waits,
 * and is safe in a signal handler. Any thread. Each cancelled call still gives its own caller a result or a failure. */
ANNEAL_API void anneal_cancel(anneal_model *model);

typedef struct {
    const char *architecture;
    const char *backend;
    const char *kernels; /* the instruction set in use, such as "avx2" */
    anneal_weights weights;
    int32_t context;
    int32_t vocabulary; /* ids run from 0 to this, exclusive */
    int32_t threads;
    bool has_chat_template;
    bool quantized; /* the weights are held as integers: by `weights`, or because the folder has them so */
    uint64_t parameters;
    uint64_t weight_bytes;          /* held in memory */
    uint64_t cache_bytes_per_token; /* what each further token adds to a long sequence */
    double load_s;
    uint64_t step_bytes;   /* weights read by a one-token greedy step */
    uint64_t token_ops;    /* arithmetic for one prompt token */
    uint64_t position_ops; /* and for each position that it attends to */
    uint64_t held_bytes;   /* all that counts against `memory_limit` now: weights, buffers, sequences and the cache */
    bool can_think;        /* its template has a switch for thinking, or always thinks */
    bool can_call_tools;
} anneal_info;

/* Any thread. It is a copy: free it with anneal_info_free. */
ANNEAL_API anneal_code anneal_describe(anneal_model *model, anneal_info **out, anneal_error *error);
/* Any thread, once no other reads it. */
ANNEAL_API void anneal_info_free(anneal_info *info);

/* ---- Requests ---- */

typedef struct {
    const char *role;
    const char *content;
} anneal_message;

typedef struct {
    int32_t id;
    float bias; /* added to the logit; -INFINITY forbids the token */
} anneal_logit_bias;

/* Set exactly one of `messages`, `chat_json`, `prompt` and `tokens`. Sampling settings left at their defaults (NAN or
 * -1) take the value in the model's generation_config.json, and otherwise the value that does nothing. Setting `top_k`,
 * `top_p` or `min_p` implies `do_sample`. */
typedef struct {
    size_t struct_size;

    const anneal_message *messages; /* written through the model's chat template; marker text in them stays text */
    size_t message_count;
    const char *chat_json; /* the same, as OpenAI spells it: {"messages": [...], "tools": [...], "tool_choice": ...} */
    const char *prompt;    /* raw text with no template: markers in it do become control tokens */
    const int32_t *tokens;
    size_t token_count;
    bool think; /* let a reasoning model think first */

    int32_t max_tokens; /* 0 means until the context is full */
    bool ignore_eos;    /* treat end tokens as ordinary ones */
    const char *const *stop;
    size_t stop_count;

    float temperature; /* 0 always takes the likeliest token */
    int32_t top_k;     /* 0 is off */
    float top_p;
    float min_p;
    float repetition_penalty; /* over the prompt and the answer */
    float presence_penalty;   /* over the answer */
    float frequency_penalty;  /* over the answer */
    const anneal_logit_bias *logit_bias;
    size_t logit_bias_count;
    int32_t logprobs; /* -1 for none; otherwise each token's, with this many alternatives (at most 20) */
    int64_t seed;     /* -1 draws a fresh one */

    int32_t max_reasoning_tokens; /* after so many the think block is closed; 0 means no bound */
    bool closed_schema; /* an object that lists its properties gets no others, unless it has additionalProperties */
    /* A JSON Schema that the answer will meet, unless it ends by length. {"type": "object"} asks for any object. */
    const char *json_schema;
    bool do_sample; /* on a greedy model, makes the default temperature 1 */
    /* Requests share the prefix cache only if their salts are equal. At most 255 bytes; NULL is the same as "". */
    const char *cache_salt;
} anneal_request;

/* Any thread. Nothing to free. */
static inline anneal_request anneal_request_defaults(void) {
    anneal_request defaults;
    memset(&defaults, 0, sizeof defaults);
    defaults.struct_size = sizeof defaults;
    defaults.temperature = defaults.top_p = defaults.min_p = NAN;
    defaults.repetition_penalty = defaults.presence_penalty = defaults.frequency_penalty = NAN;
    defaults.top_k = defaults.logprobs = -1;
    defaults.seed = -1;
    return defaults;
}

/* ---- Text and tokens ---- */

/* The ids that the model would be given for this request's prompt.
 * Any thread. Free the ids with anneal_free. */
ANNEAL_API anneal_code anneal_tokenize(anneal_model *model, const anneal_request *request, int32_t **out,
                                       size_t *out_count, anneal_error *error);
/* The same for raw text of a known length, which may hold zero bytes.
 * Any thread. Free the ids with anneal_free. */
ANNEAL_API anneal_code anneal_tokenize_text(anneal_model *model, const char *text, size_t length, int32_t **out,
                                            size_t *out_count, anneal_error *error);
/* The tokens' bytes, followed by a zero. A part of a text may end inside a character.
 * Any thread. Free the bytes with anneal_free. */
ANNEAL_API anneal_code anneal_detokenize(anneal_model *model, const int32_t *tokens, size_t count, char **out,
                                         size_t *out_length, anneal_error *error);
/* Any thread. Only for what the three functions above gave. */
ANNEAL_API void anneal_free(void *memory);

/* ---- Generation ---- */

typedef enum {
    ANNEAL_FINISH_STOP = 0,   /* an end token, a stop string, or the end of the JSON */
    ANNEAL_FINISH_LENGTH = 1, /* the token budget or the context ran out */
    ANNEAL_FINISH_CANCELLED = 2,
    ANNEAL_FINISH_TOOL_CALLS = 3,
} anneal_finish;

/* "stop", "length", "cancelled" or "tool_calls".
 * Any thread. The string is static. */
ANNEAL_API const char *anneal_finish_name(anneal_finish finish);

typedef struct {
    int32_t id;
    float logprob; /* the model's own, before any sampling setting */
} anneal_logprob;

/* A call of one of the request's tools; in a piece, what has been added to it. */
typedef struct {
    size_t index;          /* among the reply's calls */
    const char *name;      /* NULL in the pieces after the call's first */
    const char *arguments; /* JSON text, which ends with a zero */
    size_t arguments_length;
    bool complete; /* the arguments are a whole object, which meets the tool's schema */
} anneal_tool_call;

/* A part of the reply. Both texts are whole UTF-8, end with a zero and may be empty. Special tokens add no text, and
 * the end token has no piece. */
typedef struct {
    const char *text;
    size_t text_length;
    const char *reasoning;
    size_t reasoning_length;
    int32_t token;                  /* the token just made, or -1 for text that was held back until the end */
    const anneal_logprob *logprobs; /* if asked for: the token itself, then the alternatives, likeliest first */
    size_t logprob_count;
    const anneal_tool_call *tool_calls;
    size_t tool_call_count;
} anneal_piece;

typedef struct {
    const char *from;
    const char *reason;
} anneal_fallback;

typedef struct {
    const char *text;
    size_t text_length;
    const char *reasoning;
    size_t reasoning_length;
    const int32_t *tokens; /* without the end token */
    size_t token_count;
    const anneal_logprob *logprobs; /* if asked for: `logprobs_per_token` for each token, ordered as in a piece */
    size_t logprobs_per_token;
    anneal_finish finish;
    const char *backend;
    const anneal_fallback *fallbacks; /* the backends ahead of it in the list, and why each was passed over */
    size_t fallback_count;
    int32_t prompt_tokens;
    int32_t cached_tokens;     /* the part of the prompt that the prefix cache held */
    int32_t completion_tokens; /* with the end token */
    int32_t drafted_tokens;
    int32_t accepted_tokens; /* drafted tokens that the model agreed with */
    int64_t seed;
    double prefill_s; /* until the first token */
    double decode_s;  /* from the first token to the last */
    /* If it ended on the Neural Engine: what ran where, and the programs loaded there. Otherwise NULL and 0. */
    const char *placement;
    int32_t device_programs;
    int64_t device_calls; /* made by the steps that this request was in */
    const anneal_tool_call *tool_calls;
    size_t tool_call_count;
    const char *stop;         /* the stop string that ended it, or NULL */
    int32_t reasoning_tokens; /* the part of `completion_tokens` that was in the think block */
} anneal_result;

/* Any thread, once no other reads it. All that it points to goes with it. */
ANNEAL_API void anneal_result_free(anneal_result *result);

/* Called on the thread that asked for the generation. The piece lives until it returns. Return false to cancel:
 * the result then ends with this piece. */
typedef bool (*anneal_piece_fn)(const anneal_piece *piece, void *user);

/* Answers one request. Requests from several threads share each pass over the weights, and each gets exactly the tokens
 * that it would get alone. `on_piece` and `out` may be NULL.
 * Any thread. Free the result with anneal_result_free; it outlives the model. */
ANNEAL_API anneal_code anneal_generate(anneal_model *model, const anneal_request *request, anneal_piece_fn on_piece,
                                       void *user, anneal_result **out, anneal_error *error);

/* As anneal_generate, but the request's `messages` follow the conversation that the model holds, and they and the reply
 * join it, as far as it got if cancelled. A failed call leaves the conversation as it was. Turns from several threads
 * run one after another.
 * Any thread. The model copies the messages. Free the result with anneal_result_free. */
ANNEAL_API anneal_code anneal_chat(anneal_model *model, const anneal_request *request, anneal_piece_fn on_piece,
                                   void *user, anneal_result **out, anneal_error *error);

/* A request that you read at your own pace. Reading any stream advances all that are open, so one thread can run a
 * batch. A stream belongs to one thread at a time, except for anneal_stream_cancel. */
typedef struct anneal_stream anneal_stream;

/* Any thread. The request is copied. Give the stream to anneal_stream_close. */
ANNEAL_API anneal_code anneal_stream_open(anneal_model *model, const anneal_request *request, anneal_stream **out,
                                          anneal_error *error);
/* The stream's thread. Nothing to free. */
ANNEAL_API int32_t anneal_stream_prompt_tokens(const anneal_stream *stream);
/* Waits for the next piece, which lives until the next call on the stream. Gives NULL once the reply has ended.
 * The stream's thread. The stream owns the piece. */
ANNEAL_API const anneal_piece *anneal_stream_next(anneal_stream *stream);
/* Ends this request alone.
 * Any thread, until the stream is closed. Its owner must still close it. */
ANNEAL_API void anneal_stream_cancel(anneal_stream *stream);
/* Cancels the request if it has not ended, frees the stream, and gives its result or its failure. `out` may be NULL.
 * The stream's thread. Free the result with anneal_result_free. */
ANNEAL_API anneal_code anneal_stream_close(anneal_stream *stream, anneal_result **out, anneal_error *error);

/* ---- Tensors ---- */

typedef enum {
    ANNEAL_FP32 = 0,
    ANNEAL_FP16 = 1,
    ANNEAL_BOOL = 2, /* a byte each */
    ANNEAL_INT8 = 3,
    ANNEAL_INT16 = 4,
    ANNEAL_INT32 = 5,
    ANNEAL_UINT8 = 6,
    ANNEAL_UINT16 = 7,
} anneal_dtype;

/* MIL's name, such as "fp16". NULL for a value that is not listed above.
 * Any thread. The string is static. */
ANNEAL_API const char *anneal_dtype_name(anneal_dtype dtype);
/* The bytes in an element, or 0 likewise.
 * Any thread. Nothing to free. */
ANNEAL_API size_t anneal_dtype_size(anneal_dtype dtype);

typedef struct {
    const char *name; /* inputs that have none are taken in the declared order */
    anneal_dtype dtype;
    int32_t rank;
    const int64_t *shape;
    const void *data; /* row-major, at any alignment */
    size_t byte_length;
} anneal_tensor;

/* ---- MIL programs ---- */

/* One function of a program, compiled, with its state. Evaluations from several threads run one after another. */
typedef struct anneal_program anneal_program;

typedef struct {
    size_t struct_size;
    const char *backend;   /* names in order of preference, separated by commas; NULL means "auto" */
    const char *function;  /* NULL means the program's default, its only one, or "main" */
    int32_t threads;       /* 0 means the fast cores that this process may use */
    bool verbatim;         /* keep the safety checks, but skip the passes, the Neural Engine's rules and any retry */
    uint64_t memory_limit; /* bytes for constants and tensors; 0 means what the machine or cgroup has */
} anneal_program_options;

/* Any thread. Nothing to free. */
static inline anneal_program_options anneal_program_defaults(void) {
    anneal_program_options defaults;
    memset(&defaults, 0, sizeof defaults);
    defaults.struct_size = sizeof defaults;
    return defaults;
}

/* Compiles a .mil file, an .mlmodelc folder or an .mlpackage folder. `options` may be NULL. The files are not needed
 * afterwards. An error in the text gives its place, its line and a caret.
 * Any thread. Free the program with anneal_program_free. */
ANNEAL_API anneal_code anneal_program_compile(const char *path, const anneal_program_options *options,
                                              anneal_program **out, anneal_error *error);

typedef struct {
    const char *name; /* the path after "@model_path/" */
    const void *data;
    size_t byte_length;
} anneal_weight_file;

/* The same for MIL text and weight files in memory.
 * Any thread. It keeps no pointer of yours. Free the program with anneal_program_free. */
ANNEAL_API anneal_code anneal_program_compile_text(const char *text, size_t length, const anneal_weight_file *weights,
                                                   size_t weight_count, const anneal_program_options *options,
                                                   anneal_program **out, anneal_error *error);
/* One thread, as the last call on the program. Its description goes with it, and its outputs stay yours. */
ANNEAL_API void anneal_program_free(anneal_program *program);

/* An input, an output or a state, as declared. */
typedef struct {
    const char *name;
    anneal_dtype dtype;
    int32_t rank;
    const int64_t *shape; /* -1 for a size that is known only at run time */
    int64_t byte_length;  /* -1 if a size is */
    /* For an input whose sizes vary within stated bounds, and otherwise NULL: its default shape, and each axis's least
     * and greatest size, -1 being no bound. */
    const int64_t *usual, *least, *greatest;
    /* If it takes only certain shapes. Inputs that have choices all take the one at the same position. */
    const int64_t *const *choices;
    size_t choice_count;
} anneal_port;

typedef struct {
    const char *rule; /* a stable name, such as "non-finite-constant" */
    const char *message;
    uint32_t line, column; /* from 1; 0 if the program has no text */
} anneal_warning;

typedef struct {
    const char *function;
    const char *backend;
    const anneal_fallback *fallbacks; /* the backends ahead of it in the list, and why each was passed over */
    size_t fallback_count;
    const char *kernels;
    int32_t threads;
    const anneal_port *const *inputs, *const *outputs, *const *states;
    size_t input_count, output_count, state_count;
    const anneal_warning *const *warnings;
    size_t warning_count;
} anneal_program_info;

/* NULL if `program` is.
 * Any thread. The program owns it, and it never changes. */
ANNEAL_API const anneal_program_info *anneal_program_describe(const anneal_program *program);

typedef struct {
    const anneal_tensor *tensors; /* in the declared order, each aligned for its elements */
    size_t count;
} anneal_outputs;

/* Takes a tensor for each input, all named or none. After a failure
 * the state is as it was.
 * Any thread. Free the outputs with anneal_outputs_free; they outlive the program. */
ANNEAL_API anneal_code anneal_program_evaluate(anneal_program *program, const anneal_tensor *inputs, size_t input_count,
                                               anneal_outputs **out, anneal_error *error);
/* Any thread, once no other reads them. */
ANNEAL_API void anneal_outputs_free(anneal_outputs *outputs);
/* Zeroes the state.
 * Any thread; it waits for an evaluation under way. Earlier outputs stay yours. */
ANNEAL_API void anneal_program_reset(anneal_program *program);
/* Ends the evaluations under way, on the CPU within 100 ms. Later calls are not affected. It never waits, and is safe
 * in a signal handler. Any thread. The program stays usable, and yours. */
ANNEAL_API void anneal_program_cancel(anneal_program *program);

#ifdef __cplusplus
}
#endif
#endif
