/* formats.c: each format is the grammar of the RFC that JSON Schema names for it. */
#include "text/constraint/schema/formats.h"

#define HEX "[0-9a-fA-F]"
#define WHOLE(pattern) "^(" pattern ")$"

/* RFC 3339 */
#define BY_FOUR "(0[48]|[2468][048]|[13579][26])"
#define DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(\\d{4}-" DAY "|(\\d\\d" BY_FOUR "|(00|" BY_FOUR ")00)-02-29)"
#define PERIOD "\\d+(Y(\\d+M(\\d+D)?)?|M(\\d+D)?|D)"
#define CLOCK "T\\d+(H(\\d+M(\\d+S)?)?|M(\\d+S)?|S)"

/* RFC 3986. An IPv6 address has eight groups, of which the last two may be an IPv4 address; "::" stands for one or
 * more. */
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 "(" OCTET "\\.){3}" OCTET
#define GROUP HEX "{1,4}"
#define AFTER_GAP(groups, before_ipv4)                                                                                 \
    "((" GROUP ":){0," #groups "}" GROUP "|(" GROUP ":){0," #before_ipv4 "}" IPV4 ")?"
#define AFTER_SIX "(:(" GROUP ")?|" GROUP ":(:|" GROUP ")|" IPV4 ")"
#define GAP_OR_GROUP(groups, before_ipv4, rest) "(:" AFTER_GAP(groups, before_ipv4) "|" GROUP ":" rest ")"
#define AFTER_ONE                                                                                                      \
    GAP_OR_GROUP(5, 4, GAP_OR_GROUP(4, 3, GAP_OR_GROUP(3, 2, GAP_OR_GROUP(2, 1, GAP_OR_GROUP(1, 0, AFTER_SIX)))))
#define IPV6 "(::" AFTER_GAP(6, 5) "|" GROUP ":" AFTER_ONE ")"
#define URI_PLAIN(more) "[a-zA-Z0-9._~!$&'()*+,;=" more "-]"
#define URI_CHARACTER(more) "(" URI_PLAIN(more) "|%" HEX HEX ")"
#define URI_HOST "(\\[(" IPV6 "|[vV]" HEX "+\\." URI_PLAIN(":") "+)\\]|" URI_CHARACTER("") "*)"
#define URI_AUTHORITY "//(" URI_CHARACTER(":") "*@)?" URI_HOST "(:\\d*)?(/" URI_CHARACTER(":@/") "*)?"
#define URI_PATH "/?(" URI_CHARACTER(":@") URI_CHARACTER(":@/") "*)?"
#define URI_TAIL "(\\?" URI_CHARACTER(":@/?") "*)?(#" URI_CHARACTER(":@/?") "*)?"
#define URI "[a-zA-Z][a-zA-Z0-9+.-]*:(" URI_AUTHORITY "|" URI_PATH ")" URI_TAIL

/* RFC 1123 */
#define LABEL "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"

/* RFC 5321 */
#define ATOM "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+"
#define LOCAL_PART "(" ATOM "(\\." ATOM ")*|\"([ !#-\\[\\]-~]|\\\\[ -~])*\")"
#define SUBDOMAIN "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*"
#define MAILBOX LOCAL_PART "@(" SUBDOMAIN "(\\." SUBDOMAIN ")*|\\[(" IPV4 "|IPv6:" IPV6 ")\\])"

/* RFC 4122 */
#define UUID(version, variant) HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"

const an_schema_format *an_schema_format_named(const char *name) {
    static const an_schema_format formats[] = {
        {"date", .regex = WHOLE(DATE)},
        {"time", WHOLE(""), .then_time = true},
        {"date-time", WHOLE(DATE "[Tt]"), .then_time = true},
        {"duration", .regex = WHOLE("P(" PERIOD "(" CLOCK ")?|" CLOCK "|\\d+W)")},
        {"email", .regex = WHOLE(MAILBOX)},
        {"hostname", WHOLE(LABEL "(\\." LABEL ")*"), .longest = 253},
        {"ipv4", .regex = WHOLE(IPV4)},
        {"ipv6", .regex = WHOLE(IPV6)},
        {"uri", .regex = WHOLE(URI)},
        {"uuid", .regex = WHOLE(UUID(HEX, HEX))},
        {"uuid4", .regex = WHOLE(UUID("4", "[89abAB]"))},
    };
    static const an_schema_format silent = {0};
    for (size_t i = 0; i < AN_COUNT(formats); i++)
        if (strcmp(name, formats[i].name) == 0) return &formats[i];
    return an_is_among(name, "binary password path int32 int64 float double") ? &silent : NULL;
}
