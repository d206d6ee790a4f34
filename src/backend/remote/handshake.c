/* handshake.c: both ends send a random challenge. A proof is the HMAC-SHA-256, under the secret, of its sender's role
 * and both challenges. */
#include "backend/remote/handshake.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

enum { BYTES = 32 };

typedef struct {
    char text[2 * BYTES + 1];
} hex;

const char *an_handshake_secret(void) {
    const char *secret = getenv("ANNEAL_WORKER_SECRET");
    return secret ? secret : "";
}

static hex to_hex(const uint8_t *bytes) {
    hex out;
    for (size_t i = 0; i < BYTES; i++) (void)snprintf(out.text + 2 * i, 3, "%02x", bytes[i]);
    return out;
}

/* The system's HMAC-SHA-256, found at run time, so that an app which names no remote backend need not link it. */
static bool hmac(const char *key, const char *text, uint8_t *out) {
#ifdef __APPLE__
    enum { SHA256 = 2 };
    void *system = dlopen("/usr/lib/libSystem.B.dylib", RTLD_NOW);
    void (*sign)(uint32_t, const void *, size_t, const void *, size_t, void *) =
        system ? dlsym(system, "CCHmac") : NULL;
    if (sign) sign(SHA256, key, strlen(key), text, strlen(text), out);
    return sign != NULL;
#else
    void *crypto = dlopen("libcrypto.so.3", RTLD_NOW);
    const void *(*sha256)(void) = crypto ? dlsym(crypto, "EVP_sha256") : NULL;
    uint8_t *(*sign)(const void *, const void *, int, const void *, size_t, uint8_t *, unsigned *) =
        crypto ? dlsym(crypto, "HMAC") : NULL;
    return sha256 && sign && sign(sha256(), key, (int)strlen(key), text, strlen(text), out, NULL);
#endif
}

typedef struct {
    an_link *link;
    const char *secret;
    hex worker_challenge, client_challenge;
    hex proof; /* the last that came */
    an_error *error;
} greeting;

static an_code make_challenge(const greeting *g, hex *out) {
    uint8_t bytes[BYTES];
    if (getentropy(bytes, sizeof bytes) != 0) return an_fail_errno(g->error, errno, "the system's random numbers");
    *out = to_hex(bytes);
    return ANNEAL_OK;
}

static an_code prove(const greeting *g, const char *role, hex *out) {
    char text[160];
    uint8_t digest[BYTES];
    (void)snprintf(text, sizeof text, "%s %s %s", role, g->worker_challenge.text, g->client_challenge.text);
    if (!hmac(g->secret, text, digest))
        return an_fail(g->error, ANNEAL_UNAVAILABLE, "the system has no libcrypto to check the secret with");
    *out = to_hex(digest);
    return ANNEAL_OK;
}

/* Reads the other end's proof into `g`, and its challenge into `challenge`, which may be NULL. */
static an_code receive(greeting *g, hex *challenge) {
    an_buffer bytes = {0};
    an_packet packet;
    an_code code = an_link_receive(g->link, &bytes, &packet, g->error);
    const char *given = an_packet_text(&packet, "challenge");
    const char *proof = an_packet_text(&packet, "proof");
    const char *refusal = an_packet_text(&packet, "message");
    if (challenge) (void)snprintf(challenge->text, sizeof challenge->text, "%s", given ? given : "");
    (void)snprintf(g->proof.text, sizeof g->proof.text, "%s", proof ? proof : "");
    if (refusal) code = an_fail(g->error, ANNEAL_UNAVAILABLE, "%s", refusal);
    json_decref(packet.head);
    an_buffer_free(&bytes);
    return code;
}

/* Compares the proof that came with the right one, in constant time. */
static an_code check(const greeting *g, const char *role) {
    hex wanted;
    AN_TRY(prove(g, role, &wanted));
    volatile int difference = 0;
    for (size_t i = 0; i < sizeof wanted.text; i++) difference |= wanted.text[i] ^ g->proof.text[i];
    if (!difference) return ANNEAL_OK;
    return an_fail(g->error, ANNEAL_UNAVAILABLE, "the two ends have different secrets in ANNEAL_WORKER_SECRET");
}

an_code an_handshake_as_client(an_link *link, const char *secret, an_error *error) {
    greeting g = {.link = link, .secret = secret, .error = error};
    hex proof;
    AN_TRY(receive(&g, &g.worker_challenge));
    AN_TRY(make_challenge(&g, &g.client_challenge));
    AN_TRY(prove(&g, "client", &proof));
    AN_TRY(
        an_link_say(link, json_pack("{s:s, s:s}", "challenge", g.client_challenge.text, "proof", proof.text), error));
    AN_TRY(receive(&g, NULL));
    return check(&g, "worker");
}

/* The client proves itself first, so a stranger gets nothing to guess the secret from. */
an_code an_handshake_as_worker(an_link *link, const char *secret, an_error *error) {
    greeting g = {.link = link, .secret = secret, .error = error};
    hex proof;
    AN_TRY(make_challenge(&g, &g.worker_challenge));
    AN_TRY(an_link_say(link, json_pack("{s:s}", "challenge", g.worker_challenge.text), error));
    AN_TRY(receive(&g, &g.client_challenge));
    an_code code = check(&g, "client");
    if (code == ANNEAL_OK) code = prove(&g, "worker", &proof);
    if (code == ANNEAL_OK) return an_link_say(link, json_pack("{s:s}", "proof", proof.text), error);
    (void)an_link_say(link, json_pack("{s:s}", "message", error->message), NULL);
    return code;
}
