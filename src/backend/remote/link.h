/* link.h: packets over TCP, between the remote backend and a worker. docs/fleet.md has the conversation.
 *
 *     [ "ANL" ][ version: 1 ][ length: 32 bits, little-endian ][ a packet of that length ] */
#pragma once

#include "backend/remote/packet.h"

enum { AN_LINK_VERSION = 1, AN_LONGEST_GREETING = 4096, AN_LONGEST_FRAME = 1 << 30 };

typedef struct {
    int socket;                      /* -1 once it is closed */
    double timeout_s;                /* how long the other end may stay silent */
    size_t longest;                  /* the longest frame that is accepted */
    bool (*interrupted)(void *user); /* asked while waiting; may be NULL */
    void *user;
} an_link;

typedef struct {
    char host[256], port[8];
} an_link_address;

/* HOST:PORT, with an IPv6 address in brackets. Gives what follows, or NULL if it is not one. */
const char *an_link_read_address(const char *text, an_link_address *out);
an_code an_link_connect(an_link *link, const an_link_address *address, an_error *error);
/* Sets the options of a socket that was accepted. */
void an_link_adopt(an_link *link, int socket);
void an_link_close(an_link *link);
/* Whether the other end has sent something, or has gone. */
bool an_link_has_news(const an_link *link);

/* A failure closes the link, except ANNEAL_CANCELLED before a frame has begun to arrive. */
an_code an_link_send(an_link *link, const an_buffer *packet, an_error *error);
/* Sends a packet that is only a head, and releases the head. */
an_code an_link_say(an_link *link, json_t *head, an_error *error);
/* The packet points into `bytes`, whose old contents go. */
an_code an_link_receive(an_link *link, an_buffer *bytes, an_packet *out, an_error *error);
