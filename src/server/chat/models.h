/* models.h: /v1/models: listing, loading and choosing language models. */
#pragma once

#include "server/http/exchange.h"
#include "service/models/models.h"

/* It has OpenAI's fields, Anthropic's and ours, since both of their clients ask at this path. */
json_t *an_chat_model_json(const an_model_view *model);

an_http_handler an_chat_list_models, an_chat_get_model;
an_http_handler an_chat_load_model, an_chat_unload_model, an_chat_switch_model;
