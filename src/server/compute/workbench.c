#include "server/compute/workbench.h"

#include "server/compute/read_source.h"
#include "server/http/fields.h"
#include "server/http/reply.h"
#include "service/programs/workbench.h"

static an_code lint(an_exchange *x, const an_program_source *source, json_t **report) {
    const char *chip = NULL;
    int64_t macos = 0;
    AN_TRY(an_fields_text(x, x->json, "chip", &chip));
    AN_TRY(an_fields_whole(x, x->json, "macos", 12, 99, &macos));
    if (chip && !an_is_among(chip, "m1 m2 m3 m4 m5"))
        return an_malformed(&x->call, "chip", "expected m1, m2, m3, m4 or m5");
    return an_workbench_lint(&x->call, source, (an_lint_target){.chip = chip ? chip[1] - '0' : 0, .macos = (int)macos},
                             report);
}

static an_code port(an_exchange *x, const an_program_source *source, json_t **report) {
    const char *to = "ios16", *io = NULL;
    AN_TRY(an_fields_text(x, x->json, "to", &to));
    AN_TRY(an_fields_text(x, x->json, "io", &io));
    if (!an_is_among(to, "ios16 ios18 same")) return an_malformed(&x->call, "to", "expected ios16, ios18 or same");
    if (io && strcmp(io, "fp16") != 0) return an_malformed(&x->call, "io", "expected fp16");
    an_port_options options = {.function = source->function, .fp16_io = io != NULL};
    if (strcmp(to, "ios16") == 0) options.opset = 16;
    if (strcmp(to, "ios18") == 0) options.opset = 18;
    return an_workbench_port(&x->call, source, &options, report);
}

static an_code answer(an_exchange *x, const char *optional,
                      an_code (*work)(an_exchange *, const an_program_source *, json_t **)) {
    AN_TRY(an_fields_expect(x, x->json, "mil", optional));
    an_program_source source = {0};
    json_t *report = NULL;
    an_code code = an_compute_read_source(x, x->json, &source);
    if (code == ANNEAL_OK) code = work(x, &source, &report);
    an_items_free(&source.weights);
    return code == ANNEAL_OK ? an_http_write_json(x, report) : code;
}

an_code an_compute_lint(an_exchange *x) { return answer(x, "weights chip macos", lint); }
an_code an_compute_port(an_exchange *x) { return answer(x, "weights to io function", port); }
