/* Evaluates a MIL program on inputs of zeros, and prints the size of each output.
 *
 *   cc program.c $(pkg-config --cflags --libs anneal) -o program && ./program model.mlpackage */
#include <anneal.h>
#include <stdio.h>
#include <stdlib.h>

static anneal_tensor zeros_for(const anneal_port *port) {
    anneal_tensor tensor = {port->name, port->dtype,
                            port->rank, port->usual ? port->usual : port->shape,
                            NULL,       anneal_dtype_size(port->dtype)};
    for (int32_t i = 0; i < tensor.rank; i++) tensor.byte_length *= tensor.shape[i] > 0 ? (size_t)tensor.shape[i] : 0;
    tensor.data = calloc(tensor.byte_length + 1, 1);
    return tensor;
}

int main(int argc, char **argv) {
    anneal_error error = {ANNEAL_INVALID, "usage: program PROGRAM"};
    anneal_program *program = NULL;
    if (argc != 2 || anneal_program_compile(argv[1], NULL, &program, &error) != ANNEAL_OK) {
        (void)fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const anneal_program_info *info = anneal_program_describe(program);
    anneal_tensor *inputs = calloc(info->input_count + 1, sizeof *inputs);
    for (size_t i = 0; inputs && i < info->input_count; i++) inputs[i] = zeros_for(info->inputs[i]);

    anneal_outputs *outputs;
    anneal_code code = anneal_program_evaluate(program, inputs, info->input_count, &outputs, &error);
    if (code != ANNEAL_OK) (void)fprintf(stderr, "%s\n", error.message);
    for (size_t i = 0; outputs && i < outputs->count; i++)
        printf("%s: %zu bytes of %s\n", outputs->tensors[i].name, outputs->tensors[i].byte_length,
               anneal_dtype_name(outputs->tensors[i].dtype));

    anneal_outputs_free(outputs);
    for (size_t i = 0; inputs && i < info->input_count; i++) free((void *)inputs[i].data);
    free(inputs);
    anneal_program_free(program);
    return code != ANNEAL_OK;
}
