/* request.h: a request, checked and put into the one shape that templates expect.
 *
 * Each part of it gets an origin of its own, so that the prompt shows both what is quoted and what was left out. */
#pragma once

#include <jansson.h>

#include "text/chat/markers.h"
#include "text/jinja/syntax.h"

enum {
    AN_ORIGIN_MODEL,        /* the template, its variables and the standard roles */
    AN_ORIGIN_CALLER,       /* whatever a template is free to leave out */
    AN_ORIGIN_TOOLS,        /* the list of tools */
    AN_ORIGIN_CALLS,        /* the assistant's calls */
    AN_ORIGIN_END_MARK,     /* AN_END_MARK, where the last message is to be continued */
    AN_ORIGIN_FIRST_MESSAGE /* plus its index: what must appear of a message */
};

/* Follows the text of a message that is to be continued. Its space shows whether the template trims that text. */
#define AN_END_MARK "x "

/* What reading a request needs to know of the template. */
typedef struct {
    jinja_value source;
    const an_think_markers *think; /* those that it spells, or NULL */
    const jinja_node *call_writer; /* NULL, unless earlier calls must be written into their message's text */
} an_chat_traits;

typedef struct {
    jinja_value messages;
    size_t origin_count;
    bool *wanted; /* by origin, whether the prompt should show it; in the run's arena */
    bool think, continues;
} an_chat_request;

/* Adds the request's variables to `globals`. The result means nothing if the run fails. */
an_chat_request an_chat_read_request(jinja_run *run, const json_t *request, bool think, const an_chat_traits *traits,
                                     jinja_value globals);
