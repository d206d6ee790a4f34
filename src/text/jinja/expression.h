/* expression.h: tokens into expressions, by precedence climbing. From loosest to tightest:
 *
 *   if-else   or   and   not   comparisons   + -   ~   * / // %   **   filters and tests   signs   . [] () */
#pragma once

#include "text/jinja/cursor.h"

/* Without `conditional`, an `if` ends the expression. */
jinja_node *an_jinja_parse_expression(jinja_parser *parser, bool conditional);
/* One expression, or a tuple of several without brackets. */
jinja_node *an_jinja_parse_expressions(jinja_parser *parser, bool conditional);
/* A filter's name and arguments. */
jinja_node *an_jinja_parse_filter(jinja_parser *parser, jinja_node *subject);
