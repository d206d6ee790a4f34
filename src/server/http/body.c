#include "server/http/body.h"

#include <inttypes.h>
#include <strings.h>
#include <zlib.h>

#include "server/http/charge.h"
#include "server/http/headers.h"
#include "server/http/server_internal.h"

an_code an_http_body_check_size(an_exchange *x, uint64_t bytes) {
    uint64_t limit = x->server->settings.max_body;
    if (bytes <= limit) return ANNEAL_OK;
    return an_refuse(&x->call, AN_TOO_LARGE, "the body is larger than the limit of %" PRIu64 " bytes", limit);
}

an_code an_http_body_add(an_exchange *x, const char *bytes, size_t length) {
    AN_TRY(an_http_body_check_size(x, x->body.length + length));
    AN_TRY(an_http_charge(x, length));
    an_buffer_add(&x->body, bytes, length);
    return x->body.failed ? an_exchange_no_memory(x) : ANNEAL_OK;
}

static an_code inflate_all(an_exchange *x, z_stream *stream, const an_buffer *packed) {
    unsigned char piece[1 << 16], *end = (unsigned char *)packed->data + packed->length;
    stream->next_in = (unsigned char *)packed->data;
    for (;;) {
        stream->avail_in = (unsigned)an_min((size_t)(end - stream->next_in), sizeof piece);
        stream->next_out = piece;
        stream->avail_out = sizeof piece;
        int status = inflate(stream, Z_NO_FLUSH);
        if (status == Z_MEM_ERROR) return an_exchange_no_memory(x);
        if (status != Z_OK && status != Z_STREAM_END)
            return an_malformed(&x->call, "Content-Encoding", "the body does not inflate: %s",
                                stream->msg ? stream->msg : "it ends early");
        AN_TRY(an_http_body_add(x, (const char *)piece, sizeof piece - stream->avail_out));
        AN_TRY(an_call_check(&x->call));
        if (status == Z_STREAM_END && stream->next_in == end) return ANNEAL_OK;
        if (status == Z_STREAM_END) (void)inflateReset(stream); /* gzip files may be joined */
    }
}

an_code an_http_body_inflate(an_exchange *x) {
    enum { EITHER_FRAMING = 32 };
    const char *encoding = an_http_header(x, "Content-Encoding");
    if (!encoding || !x->body.length || strcasecmp(encoding, "identity") == 0) return ANNEAL_OK;
    if (strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "deflate") != 0)
        return an_malformed(&x->call, "Content-Encoding", "it is \"%.40s\", expected gzip or deflate", encoding);
    z_stream stream = {0};
    if (inflateInit2(&stream, MAX_WBITS + EITHER_FRAMING) != Z_OK) return an_exchange_no_memory(x);
    an_buffer packed = x->body;
    x->body = (an_buffer){0};
    an_code code = inflate_all(x, &stream, &packed);
    (void)inflateEnd(&stream);
    an_buffer_free(&packed);
    return code;
}
