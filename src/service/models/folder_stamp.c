#include "service/models/folder_stamp.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "telemetry/telemetry.h"

enum { MOST_FILES = 4096, SUBFOLDER_DEPTH = 1 };
static const int64_t SECOND_NS = 1000000000;

/* A file system rounds its times, so a second write within one of its ticks leaves the stamp as it was. A tick is some
 * milliseconds, or up to two seconds where times have no fraction. */
static bool has_settled(const an_file_stamp *stamp) {
    int64_t tick_ns = stamp->changed_ns % SECOND_NS ? SECOND_NS / 50 : 2 * SECOND_NS;
    return llabs((int64_t)an_wall_ns() - stamp->changed_ns) > tick_ns;
}

typedef struct {
    an_buffer stamps;
    size_t files;
    bool is_reliable;
} listing;

/* Gives whether the path is a folder. A link that leads nowhere has a stamp of zeros. */
static bool add_stamp(listing *l, const char *path) {
    an_file_stamp stamp = {0};
    (void)an_stamp_of_path(path, &stamp);
    an_buffer_add(&l->stamps, path, strlen(path) + 1);
    an_buffer_add(&l->stamps, &stamp, sizeof stamp);
    l->files++;
    if (l->files > MOST_FILES || !has_settled(&stamp)) l->is_reliable = false;
    return S_ISDIR(stamp.mode);
}

static void add_folder(listing *l, const char *folder, int depth) {
    DIR *entries = opendir(folder);
    if (!entries) {
        l->is_reliable = false;
        return;
    }
    while (l->is_reliable) {
        const struct dirent *entry = readdir(entries);
        if (!entry) break;
        if (entry->d_name[0] == '.') continue;
        char *path = an_path_join(folder, entry->d_name);
        if (!path) l->is_reliable = false;
        bool is_folder = path && add_stamp(l, path);
        if (is_folder && depth < SUBFOLDER_DEPTH) add_folder(l, path, depth + 1);
        free(path);
    }
    closedir(entries);
}

bool an_folder_stamp(const char *folder, an_sha256 *out) {
    listing l = {.is_reliable = true};
    add_folder(&l, folder, 0);
    bool made = l.is_reliable && !l.stamps.failed &&
                an_digest_parts(&(an_digest_part){l.stamps.data, l.stamps.length}, 1, out, NULL) == ANNEAL_OK;
    an_buffer_free(&l.stamps);
    return made;
}
