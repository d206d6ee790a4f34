#include "model/network.h"

#include <stdlib.h>

#include "base/assert.h"
#include "model/blocks.h"

static void build_function(an_weights *weights, const an_config *config) {
    an_builder *builder = weights->reader.builder;
    an_problems *problems = weights->reader.problems;
    size_t errors = problems->errors;
    an_network net = {.config = config, .builder = builder, .weights = weights, .layer = AN_NO_LAYER};
    net.inputs = an_language_begin(builder);
    an_value *output = config->family->build(&net);
    an_weights_check_unused(weights);
    an_error error;
    an_code code = an_builder_finish(builder, &output, 1, &error);
    /* After a missing weight the builder's own complaint says nothing new. */
    if (code != ANNEAL_OK && problems->errors == errors && weights->source->complete)
        an_problems_add(problems, code, weights->source->tensor_file, "%s", error.message);
}

an_built_network an_network_build(const an_model_source *source, const an_config *config, an_problems *problems) {
    AN_ASSERT(config->usable);
    an_program *program = an_program_new();
    bool *used = calloc(source->tensor_count + 1, sizeof *used);
    an_builder builder;
    an_weights weights = {.source = source, .reader = {.builder = &builder, .problems = problems, .used = used}};
    if (program && used) {
        an_builder_start(&builder, program, "main");
        build_function(&weights, config);
    } else {
        an_problems_add(problems, ANNEAL_NO_MEMORY, "", "out of memory");
    }
    free(used);
    return (an_built_network){
        .program = program, .parameters = weights.parameters, .quantized = weights.reader.quantized};
}
