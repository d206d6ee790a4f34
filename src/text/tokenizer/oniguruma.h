/* oniguruma.h: rewrites a regular expression from Oniguruma's syntax, which the tokenizers library uses, to PCRE2's.
 *
 * The two look alike, but the same text can mean different things:
 *
 *   Written    Oniguruma                         PCRE2
 *   \s         Unicode's White_Space             also U+180E
 *   \w, \b     letters, marks, digits and more   no marks, before version 10.43
 *   \v         the vertical tab                  any vertical space
 *   x{1,3}+    (x{1,3})+                         possessive
 *   x{2}?      (x{2})?                           lazy
 *   [a[b]]     a nested class                    [a[b] and then ]
 *   (?i:ss)    also matches U+00DF               does not
 *   \p{L}      Unicode 16                        Unicode 14, in version 10.42
 *
 * So the expression is parsed, and only what is known to mean the same is written out. The rest is refused by name. */
#pragma once

#include "base/memory.h"

/* `source` is UTF-8; with `literal`, none of its characters is special. The result needs PCRE2_UTF and PCRE2_MULTILINE,
 * and has no capturing group. Free `out` even after a failure. */
an_code an_oniguruma_to_pcre(const char *source, size_t length, bool literal, an_buffer *out, an_error *error);
