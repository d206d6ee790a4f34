#include "telemetry/trace.h"

#include <string.h>
#include <sys/random.h>
#include <time.h>

#define HEX "0123456789abcdef"
/* The flags' first digit, which the standard leaves unused. It is sent only to anneal's own workers. */
#define BEGAN_HERE '8'

uint64_t an_wall_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

/* SplitMix64, seeded for each thread: an id need only be unique, and a system call would cost more than the rest. */
static void write_id(char *to) {
    static _Thread_local uint64_t state;
    if (!state && getentropy(&state, sizeof state) != 0) state = an_wall_ns() ^ (uintptr_t)&state;
    state += 0x9E3779B97F4A7C15U;
    uint64_t bits = state;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    bits = (bits ^ bits >> 31) | 1;
    for (int i = 0; i < 16; i++) to[i] = HEX[bits >> 4 * (15 - i) & 15];
}

static bool is_id(const char *text, size_t digits) {
    return strspn(text, HEX) == digits && text[digits] == '-' && strspn(text, "0") < digits;
}

/* VV-TRACE-SPAN-FF, with 2, 32, 16 and 2 digits. A version after 00 may add fields. */
static bool is_traceparent(const char *t) {
    return t && strspn(t, HEX) == 2 && t[2] == '-' && strncmp(t, "ff", 2) != 0 && is_id(t + 3, 32) &&
           is_id(t + 36, 16) && strspn(t + 53, HEX) == 2 && (!t[55] || (t[55] == '-' && strncmp(t, "00", 2) != 0));
}

an_trace an_trace_begin(const char *traceparent) {
    an_trace trace = {.sampled = true};
    write_id(trace.span);
    if (!is_traceparent(traceparent)) {
        write_id(trace.trace);
        write_id(trace.trace + 16);
        trace.began_here = true;
        return trace;
    }
    memcpy(trace.trace, traceparent + 3, 32);
    memcpy(trace.parent, traceparent + 36, 16);
    trace.sampled = strchr("13579bdf", traceparent[54]) != NULL; /* the flags' lowest bit */
    trace.began_here = traceparent[53] == BEGAN_HERE;
    return trace;
}

an_traceparent an_traceparent_of(const an_trace *trace) {
    if (!trace->trace[0]) return (an_traceparent){""};
    an_traceparent out = {"00-TTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTT-SSSSSSSSSSSSSSSS-00"};
    memcpy(out.text + 3, trace->trace, 32);
    memcpy(out.text + 36, trace->span, 16);
    out.text[53] = trace->began_here ? BEGAN_HERE : '0';
    out.text[54] = trace->sampled ? '1' : '0';
    return out;
}
