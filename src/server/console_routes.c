/* console_routes.c: the web console's files, which CMake embeds from the folder console. */
#include "server/routes.h"

extern const char *const an_console_files[]; /* a name and a text for each, and then NULL */

an_code an_get_console(an_exchange *x) {
    const char *name = x->name ? x->name : "index.html", *const *file = an_console_files;
    while (*file && strcmp(*file, name) != 0) file += 2;
    if (!*file) return an_refuse(&x->call, AN_UNKNOWN_NAME, "the console has no file %.200s", name);
    const char *kind = strrchr(name, '.');
    x->content_type = strcmp(kind, ".js") == 0    ? "text/javascript; charset=utf-8"
                      : strcmp(kind, ".css") == 0 ? "text/css; charset=utf-8"
                                                  : "text/html; charset=utf-8";
    /* The browser then refuses outside requests, and any text that a script would hand it as markup. */
    an_add_header(x, "Content-Security-Policy",
                  "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                  "require-trusted-types-for 'script'");
    an_add_header(x, "Cache-Control", "no-cache");
    return an_write_plain(x, file[1]);
}
