/* formats.c: the values of "format", as regular expressions. Each keeps to what every common validator accepts. */
#include "text/schema/regex.h"

#define HEX "[0-9a-fA-F]"
#define YEAR "([1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define BY_FOUR "(0[48]|[2468][048]|[13579][26])"
#define DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(" YEAR "-" DAY "|(\\d\\d" BY_FOUR "|" BY_FOUR "00)-02-29)"
#define HOURS "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME HOURS ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" HOURS ")"
#define COUNT "\\d{1,4}"
#define PERIOD "(" COUNT "Y(" COUNT "M(" COUNT "D)?)?|" COUNT "M(" COUNT "D)?|" COUNT "D)"
#define CLOCK "T(" COUNT "H(" COUNT "M(" COUNT "S)?)?|" COUNT "M(" COUNT "S)?|" COUNT "S)"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 "(" OCTET "\\.){3}" OCTET
#define GROUP HEX "{1,4}"
#define GROUPS(most) "(" GROUP "(:" GROUP "){0," #most "})?"
#define SHORTENED(before, after) "(" GROUP ":){" #before "}:" GROUPS(after) "|"
#define IPV6                                                                                                           \
    "(" GROUP ":){7}(" GROUP "|:)|" SHORTENED(1, 5) SHORTENED(2, 4) SHORTENED(3, 3) SHORTENED(4, 2) SHORTENED(5, 1)    \
        SHORTENED(6, 0) "::" GROUPS(6) "|::ffff:" IPV4
#define LABEL "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*"
#define SHORT_LABEL "[a-zA-Z0-9]([a-zA-Z0-9-]{0,29}[a-zA-Z0-9])?"
#define MAILBOX "[a-zA-Z0-9_%+'-]+"
#define URI_CHARACTER(more) "([a-zA-Z0-9._~!$&'()*+,;=:@" more "-]|%" HEX HEX ")"
#define URI_TAIL "(\\?" URI_CHARACTER("/?") "*)?(#" URI_CHARACTER("/?") "*)?"
#define URI_HOST "//" LABEL "(\\." LABEL ")*(:\\d{1,4}|:[1-5]\\d{4})?(/" URI_CHARACTER("/") "*)?"
#define URI "[a-z][a-z0-9+.-]*:(" URI_HOST "|" URI_CHARACTER("") URI_CHARACTER("/") "*)" URI_TAIL
#define UUID(version, variant) HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"
#define WHOLE(pattern) "^(" pattern ")$"

const char *an_format_regex(const char *format) {
    static const char *const formats[][2] = {
        {"date", WHOLE(DATE)},
        {"time", WHOLE(TIME)},
        {"date-time", WHOLE(DATE "T" TIME)},
        {"duration", WHOLE("P(" PERIOD "(" CLOCK ")?|" CLOCK "|" COUNT "W)")},
        {"email", WHOLE(MAILBOX "(\\." MAILBOX ")*@(" LABEL "\\.)+[a-zA-Z]{2,24}")},
        {"hostname", WHOLE(SHORT_LABEL "(\\." SHORT_LABEL "){0,6}")},
        {"ipv4", WHOLE(IPV4)},
        {"ipv6", WHOLE(IPV6)},
        {"uri", WHOLE(URI)},
        {"uuid", WHOLE(UUID(HEX, HEX))},
        {"uuid4", WHOLE(UUID("4", "[89abAB]"))},
    };
    for (size_t i = 0; i < AN_COUNT(formats); i++)
        if (strcmp(format, formats[i][0]) == 0) return formats[i][1];
    return an_is_among(format, "binary password path int32 int64 float double") ? "" : NULL;
}
