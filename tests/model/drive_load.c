/* drive_load.c: drive_load FOLDER FRACTION loads a model. When it has got that far, it prints a line and waits for one.
 * Then it prints "loaded", or why not. */
#include <stdio.h>
#include <stdlib.h>

#include "anneal.h"

static bool pause_once(double fraction, void *user) {
    double *pause_at = user;
    if (fraction < *pause_at) return true;
    *pause_at = 2;
    printf("%f\n", fraction);
    return fflush(stdout) == 0 && getchar() != EOF;
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    double pause_at = strtod(arguments[2], NULL);
    anneal_load_options options = anneal_load_defaults();
    options.backend = "cpu";
    options.progress = pause_once;
    options.progress_user = &pause_at;
    anneal_model *model = anneal_model_new();
    anneal_error error;
    puts(anneal_load(model, arguments[1], &options, &error) == ANNEAL_OK ? "loaded" : error.message);
    anneal_model_free(model);
    return 0;
}
