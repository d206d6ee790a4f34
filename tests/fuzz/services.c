/* services.c: what a fleet's fronts and workers send each other, and what telemetry reads. */
#include <stdlib.h>

#include "fuzz/targets.h"
#include "service/fleet/messages.h"
#include "service/fleet/prefixes.h"
#include "telemetry/otlp_protobuf.h"
#include "telemetry/wandb_settings.h"

/* What is accepted is written again, so that every pointer in it is followed. */
bool fuzz_fleet(const char *bytes, size_t size) {
    an_packet packet;
    an_arena arena = {0};
    an_buffer again = {0};
    an_generation_order order;
    an_generation_event event;
    bool accepted = an_packet_read(bytes, size, &packet, NULL) == ANNEAL_OK;
    if (accepted && json_object_get(packet.head, "order")) {
        accepted = an_message_read_order(&packet, &arena, &order);
        if (accepted) an_message_write_order(&again, json_object(), &order);
        if (accepted && order.count) json_decref(an_prefixes_of(&order));
    } else if (accepted) {
        accepted = an_message_read_event(&packet, &arena, &arena, &event);
        if (accepted) an_message_write_event(&again, &event);
    }
    json_decref(packet.head);
    an_buffer_free(&again);
    an_arena_free(&arena);
    return accepted;
}

/* As a collector's answer, and as each kind of W&B's files. */
bool fuzz_telemetry(const char *bytes, size_t size) {
    an_buffer text = {0}, value = {0};
    an_buffer_add(&text, bytes, size);
    must(!text.failed);
    (void)an_wandb_find_setting(text.data, "default", "base_url", &value);
    (void)an_wandb_find_setting(text.data, NULL, "WANDB_BASE_URL", &value);
    bool accepted = value.length || an_otlp_rejected_spans(bytes, size);
    an_buffer_free(&text);
    an_buffer_free(&value);
    return accepted;
}
