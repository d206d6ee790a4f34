#include "cli/core/progress.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/core/output.h"

enum { BAR_WIDTH = 20 };
static const double REDRAW_S = 0.1, QUIET_LOAD_S = 0.5;

static void draw(an_progress *progress, const char *label, double fraction, const char *detail) {
    if (fraction < 1 && an_now() - progress->drawn < REDRAW_S) return;
    char bar[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++) bar[i] = i < (int)(fraction * BAR_WIDTH) ? '#' : '-';
    char line[512];
    (void)snprintf(line, sizeof line, "%s [%s] %3d%% %s", label, bar, (int)(fraction * 100), detail);
    /* A line that wraps could not be drawn over. */
    struct winsize window;
    int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    (void)fprintf(stderr, "\r%.*s\033[K", columns - 1, line);
    progress->drawn = an_now();
    progress->open = true;
}

void an_progress_end(an_progress *progress) {
    if (progress->open) (void)fputs(progress->file[0] ? "\n" : "\r\033[K", stderr);
    *progress = (an_progress){0};
}

static void show_download(const char *file, uint64_t done, uint64_t total, void *user) {
    an_progress *progress = user;
    bool terminal = isatty(STDERR_FILENO);
    if (strcmp(file, progress->file) != 0 || done < progress->first_bytes) {
        an_progress_end(progress);
        (void)snprintf(progress->file, sizeof progress->file, "%s", file);
        progress->first_bytes = done;
        progress->started = an_now();
        if (!terminal)
            an_cli_say("%s %s (%s)", done ? "resuming" : "downloading", file,
                       total ? an_cli_format_size(total).text : "size unknown");
    }
    if (!terminal) return;
    double rate = (double)(done - progress->first_bytes) / fmax(an_now() - progress->started, REDRAW_S);
    char detail[64];
    (void)snprintf(detail, sizeof detail, "%s, %s/s", an_cli_format_size(total ? total : done).text,
                   an_cli_format_size((uint64_t)rate).text);
    draw(progress, file, total ? (double)done / (double)total : 0, detail);
}

static void show_notice(const char *message, void *user) {
    an_progress_end(user);
    an_cli_say("%s", message);
}

an_hub_options an_progress_downloads(an_progress *progress) {
    return (an_hub_options){.progress = show_download, .notice = show_notice, .user = progress};
}

bool an_progress_loading(double fraction, void *user) {
    an_progress *progress = user;
    if (progress->started == 0) progress->started = an_now();
    if (an_now() - progress->started > QUIET_LOAD_S && isatty(STDERR_FILENO)) draw(progress, "loading", fraction, "");
    return true;
}
