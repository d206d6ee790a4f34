/* json.h: calls that are written as {"name": NAME, "arguments": {...}}. */
#pragma once

#include "text/chat/tools.h"

/* In tags, as by Qwen2.5, Qwen3, Granite 4 and SmolLM3. An answer that is only such calls may leave the tags out. */
extern const an_tool_syntax an_tool_syntax_tagged_json;
/* Alone, as by Llama 3.2, which says "parameters" for "arguments". */
extern const an_tool_syntax an_tool_syntax_bare_json;
