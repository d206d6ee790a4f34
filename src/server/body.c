/* body.c: a request's bytes, within the limit on one body and the budget for all of them. */
#include <inttypes.h>
#include <strings.h>
#include <zlib.h>

#include "server/exchange.h"

/* The limit on connections bounds what requests this small can hold, so large ones never crowd them out. */
enum { ALWAYS_FITS = 256 << 10 };

static an_code crowded(an_exchange *x) {
    return an_refuse(&x->call, AN_BUSY,
                     "requests and replies in flight take up the server's %" PRIu64 " bytes for them",
                     x->server->settings.body_memory);
}

an_code an_charge(an_exchange *x, size_t bytes) {
    size_t total = atomic_fetch_add(&x->server->body_bytes, bytes) + bytes;
    x->charged += bytes;
    bool alone = total - x->charged <= ALWAYS_FITS; /* then trying again could never help */
    return total <= x->server->settings.body_memory || x->charged <= ALWAYS_FITS || alone ? ANNEAL_OK : crowded(x);
}

an_code an_check_budget(an_exchange *x) {
    size_t others = atomic_load(&x->server->body_bytes) - x->charged;
    return others <= an_max(x->server->settings.body_memory, ALWAYS_FITS) ? ANNEAL_OK : crowded(x);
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
