#include "model/config.h"

#include <stdlib.h>

#include "model/arch/families.h"

/* Classifiers and embedding models share the model_type, and would load and talk nonsense. */
static void check_class(const an_fields *top, const char *class_name) {
    const json_t *classes = an_field(top, "architectures");
    if (classes && !json_is_array(classes)) an_field_wrong(top, ANNEAL_INVALID, "architectures", "a list");
    if (json_array_size(classes) == 0) return;
    for (size_t i = 0; i < json_array_size(classes); i++)
        if (an_json_is_text(json_array_get(classes, i), class_name)) return;
    an_json_text found = an_json_describe(json_array_get(classes, 0));
    an_problems_add(top->problems, ANNEAL_UNSUPPORTED, top->file, "architectures names %s, expected \"%s\"", found.text,
                    class_name);
}

void an_config_read(const an_fields *top, const an_fields *settings, an_config *out) {
    *out = (an_config){0};
    const char *type = json_string_value(an_field(top, "model_type"));
    const an_family_name *name = NULL;
    const an_family *family = type ? an_families_find(type, &name) : NULL;
    if (!family) {
        an_family_list supported = an_families_list();
        an_field_wrong(top, type ? ANNEAL_UNSUPPORTED : ANNEAL_INVALID, "model_type", "a supported architecture: %s",
                       supported.text);
        return;
    }
    if (family->own_size) {
        out->own = calloc(1, family->own_size);
        if (!out->own) {
            an_problems_add(top->problems, ANNEAL_NO_MEMORY, top->file, "out of memory");
            return;
        }
    }
    out->family = family;
    out->model_type = name->model_type;
    out->usable = true;
    family->describe(settings, out);
    check_class(top, name->class_name);
}

void an_config_free(an_config *config) {
    free(config->layers);
    free(config->own);
    *config = (an_config){0};
}
