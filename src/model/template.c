#include "model/template.h"

static const char JINJA[] = "chat_template.jinja", JSON[] = "chat_template.json";
static const char FOR_TOOLS[] = "additional_chat_templates/tool_use.jinja";

static void warn_of_tool_template(an_problems *problems, const char *file) {
    an_problems_add(problems, ANNEAL_OK, file,
                    "found a template named \"tool_use\", which anneal does not use: tools go through the default one");
}

/* The key holds the template, or a list of them with names. */
static an_template_text from_key(const an_fields *fields) {
    an_template_text out = {0};
    const json_t *value = an_field(fields, "chat_template"), *text = value;
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *item = json_array_get(value, i);
        if (an_json_is_text(json_object_get(item, "name"), "default")) text = json_object_get(item, "template");
        if (an_json_is_text(json_object_get(item, "name"), "tool_use"))
            warn_of_tool_template(fields->problems, fields->file);
    }
    if (!json_is_string(text)) {
        an_field_wrong(fields, ANNEAL_INVALID, "chat_template",
                       "a string, or a list with a template named \"default\"");
        return out;
    }
    an_buffer_add(&out.text, json_string_value(text), json_string_length(text));
    if (out.text.failed)
        an_problems_add(fields->problems, ANNEAL_NO_MEMORY, fields->file, "out of memory");
    else
        out.file = fields->file;
    return out;
}

an_template_text an_template_find(const an_model_dir *source, const an_fields *tokenizer_config) {
    an_template_text out = {0};
    if (an_model_dir_has(source, FOR_TOOLS)) warn_of_tool_template(source->problems, FOR_TOOLS);
    if (an_model_dir_has(source, JINJA)) {
        if (an_model_dir_text(source, JINJA, &out.text)) out.file = JINJA;
    } else if (an_field(tokenizer_config, "chat_template")) {
        out = from_key(tokenizer_config);
    } else if (an_model_dir_has(source, JSON)) {
        an_fields fields = {an_model_dir_json(source, JSON), JSON, NULL, source->problems};
        if (fields.object) out = from_key(&fields);
        json_decref(fields.object);
    }
    return out;
}
