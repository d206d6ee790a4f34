#include "server/admin/console.h"

#include "base/assert.h"
#include "server/http/reply.h"

extern const char *const an_console_files[]; /* a name and a text for each, and then NULL */

static const char *content_type(const char *name) {
    const char *ending = strrchr(name, '.');
    AN_ASSERT(ending);
    if (strcmp(ending, ".js") == 0) return "text/javascript; charset=utf-8";
    if (strcmp(ending, ".css") == 0) return "text/css; charset=utf-8";
    AN_ASSERT(strcmp(ending, ".html") == 0);
    return "text/html; charset=utf-8";
}

an_code an_admin_console(an_exchange *x) {
    const char *name = x->name ? x->name : "index.html";
    const char *const *file = an_console_files;
    while (*file && strcmp(*file, name) != 0) file += 2;
    if (!*file) return an_refuse(&x->call, AN_UNKNOWN_NAME, "the console has no file %.200s", name);
    x->content_type = content_type(name);
    /* The browser then refuses outside requests, and any text that a script would hand it as markup. */
    an_http_add_header(
        x, "Content-Security-Policy",
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'");
    an_http_add_header(x, "Cache-Control", "no-cache");
    return an_http_write_text(x, file[1]);
}
