/* drive_damage.c: gives files to a fuzzing target, with no fuzzer: each as it is, and then cut and altered at seeded
 * places.
 *
 * Usage: drive_damage TARGET ROUNDS FILE... Prints how many were accepted as they are, and how many once damaged. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz/targets.h"

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* In text, mostly a digit, since that leaves the syntax whole and reaches what lies behind the parser. */
static size_t damage(char *bytes, size_t size) {
    bool is_text = !memchr(bytes, 0, size);
    size_t at = pick(size), way = pick(10);
    if (way == 0) return at;
    while (is_text && way > 2 && at + 1 < size && !is_digit(bytes[at])) at++;
    bytes[at] = (char)(!is_text ? pick(256) : way > 2 ? '0' + pick(10) : ' ' + pick(95));
    return size;
}

/* The block is as long as the input, so that a read past its end is seen. */
static bool try_round(target_fn *target, const an_file *file, long round) {
    size_t size = file->size;
    char *bytes = malloc(size ? size : 1);
    must(bytes && an_file_read(file, 0, bytes, size, NULL) == ANNEAL_OK);
    seed_picks((size_t)round);
    if (round && size) size = damage(bytes, size);
    seed_picks(size + (size_t)round);
    bool accepted = target(bytes, size);
    free(bytes);
    return accepted;
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    target_fn *target = target_named(argv[1]);
    long rounds = strtol(argv[2], NULL, 10), accepted[2] = {0};
    for (char **name = argv + 3; *name; name++) {
        an_file *file;
        must(an_file_open(*name, &file, NULL) == ANNEAL_OK);
        for (long round = 0; round <= rounds; round++) accepted[round > 0] += try_round(target, file, round);
        an_file_close(file);
    }
    printf("%ld %ld\n", accepted[0], accepted[1]);
    return 0;
}
