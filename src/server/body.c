/* body.c: a request's bytes, within the limit on one body and the budget for all of them. */
#include <inttypes.h>
#include <strings.h>
#include <zlib.h>

#include "server/exchange.h"

/* The limit on connections bounds what requests this small can hold, so large ones never crowd them out. */
enum { ALWAYS_FITS = 256 << 10 };

static size_t counted(size_t bytes) { return bytes > ALWAYS_FITS ? bytes : 0; }

/* A request that is alone may pass the budget, since trying again could never help it. A charge that is refused is
 * never counted, or two that came together could refuse each other. */
an_code an_charge(an_exchange *x, size_t bytes) {
    size_t before = counted(x->charged), more = counted(x->charged + bytes) - before;
    size_t total = more ? atomic_load(&x->server->body_bytes) : 0;
    while (more) {
        if (total > before && total + more > x->server->settings.body_memory)
            return an_refuse(&x->call, AN_BUSY,
                             "requests and replies in flight take up the server's %" PRIu64 " bytes for them",
                             x->server->settings.body_memory);
        if (atomic_compare_exchange_weak(&x->server->body_bytes, &total, total + more)) break;
    }
    x->charged += bytes;
    return ANNEAL_OK;
}

void an_settle_charge(an_exchange *x, size_t bytes) {
    size_t change = counted(bytes) - counted(x->charged);
    if (change) atomic_fetch_add(&x->server->body_bytes, change);
    x->charged = bytes;
}

an_code an_count_reserved(an_call *call, int64_t bytes) {
    an_exchange *x = (an_exchange *)call;
    if (bytes > 0)
        AN_TRY(an_charge(x, (size_t)bytes));
    else
        an_settle_charge(x, x->charged + (size_t)bytes);
    x->reserved += (size_t)bytes;
    return ANNEAL_OK;
}

/* The longest values for their size are "false," and fp16's "-6.1035e-05,". */
double an_reply_weight(an_format format) {
    static const double weights[] = {[AN_AS_DATA] = 4.0 / 3, [AN_AS_VALUES] = 6, [AN_AS_REF] = 0, [AN_AS_RAW] = 1};
    return weights[format];
}

an_code an_charge_reply(an_exchange *x, uint64_t bytes) {
    return an_charge(x, (size_t)((double)bytes * an_reply_weight(x->format)));
}

an_code an_check_body_size(an_exchange *x, uint64_t bytes) {
    uint64_t limit = x->server->settings.max_body;
    return bytes <= limit
               ? ANNEAL_OK
               : an_refuse(&x->call, AN_TOO_LARGE, "the body is larger than the limit of %" PRIu64 " bytes", limit);
}

an_code an_add_to_body(an_exchange *x, const char *bytes, size_t length) {
    AN_TRY(an_check_body_size(x, x->body.length + length));
    AN_TRY(an_charge(x, length));
    an_buffer_add(&x->body, bytes, length);
    return x->body.failed ? an_exhausted(x) : ANNEAL_OK;
}

static an_code inflate_all(an_exchange *x, z_stream *stream, const an_buffer *packed) {
    unsigned char piece[1 << 16], *end = (unsigned char *)packed->data + packed->length;
    stream->next_in = (unsigned char *)packed->data;
    for (;;) {
        stream->avail_in = (unsigned)an_min((size_t)(end - stream->next_in), sizeof piece);
        stream->next_out = piece;
        stream->avail_out = sizeof piece;
        int status = inflate(stream, Z_NO_FLUSH);
        if (status == Z_MEM_ERROR) return an_exhausted(x);
        if (status != Z_OK && status != Z_STREAM_END)
            return an_malformed(&x->call, "Content-Encoding", "the body does not inflate: %s",
                                stream->msg ? stream->msg : "it ends early");
        AN_TRY(an_add_to_body(x, (const char *)piece, sizeof piece - stream->avail_out));
        AN_TRY(an_call_check(&x->call));
        if (status == Z_STREAM_END && stream->next_in == end) return ANNEAL_OK;
        if (status == Z_STREAM_END) (void)inflateReset(stream); /* gzip files may be joined */
    }
}

an_code an_inflate_body(an_exchange *x) {
    enum { EITHER_FRAMING = 32 };
    const char *encoding = an_header(x, "Content-Encoding");
    if (!encoding || !x->body.length || strcasecmp(encoding, "identity") == 0) return ANNEAL_OK;
    if (strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "deflate") != 0)
        return an_malformed(&x->call, "Content-Encoding", "it is \"%.40s\", expected gzip or deflate", encoding);
    z_stream stream = {0};
    if (inflateInit2(&stream, MAX_WBITS + EITHER_FRAMING) != Z_OK) return an_exhausted(x);
    an_buffer packed = x->body;
    x->body = (an_buffer){0};
    an_code code = inflate_all(x, &stream, &packed);
    (void)inflateEnd(&stream);
    an_buffer_free(&packed);
    return code;
}
