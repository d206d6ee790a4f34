/* A conversation, one turn for each line of input.  cc chat.c $(pkg-config --cflags --libs anneal) -o chat */
#include <anneal.h>
#include <stdio.h>
#include <stdlib.h>

static bool print_piece(const anneal_piece *piece, void *user) {
    FILE *to = user;
    return fwrite(piece->text, 1, piece->text_length, to) == piece->text_length && fflush(to) == 0;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        (void)fputs("usage: chat MODEL_FOLDER\n", stderr);
        return 2;
    }
    anneal_error error = {ANNEAL_NO_MEMORY, "out of memory"};
    anneal_model *model = anneal_model_new();
    bool ok = model && anneal_load(model, argv[1], NULL, &error) == ANNEAL_OK;

    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; ok && (length = getline(&line, &capacity, stdin)) > 0;) {
        if (line[length - 1] == '\n') line[length - 1] = '\0';
        anneal_message message = {"user", line};
        anneal_request request = anneal_request_defaults();
        request.messages = &message; /* anneal_chat remembers the earlier turns */
        request.message_count = 1;
        request.max_tokens = 512;
        ok = anneal_chat(model, &request, print_piece, stdout, NULL, &error) == ANNEAL_OK;
        putchar('\n');
    }
    if (!ok) (void)fprintf(stderr, "chat: %s\n", error.message);
    free(line);
    anneal_model_free(model);
    return ok ? 0 : 1;
}
