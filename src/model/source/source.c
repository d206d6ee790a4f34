#include "model/source/source.h"

#include "model/source/huggingface.h"

an_model_source *an_model_source_open(const an_model_dir *dir, bool text_only) {
    return an_huggingface_open(dir, text_only);
}

void an_model_source_free(an_model_source *source) {
    if (source) source->format->destroy(source);
}

an_fields an_model_source_config(const an_model_source *source, an_problems *problems) {
    return (an_fields){.object = source->config, .file = source->config_file, .problems = problems};
}

an_fields an_model_source_settings(const an_model_source *source, an_problems *problems) {
    an_fields config = an_model_source_config(source, problems);
    return source->text_key ? an_field_object(&config, source->text_key) : config;
}
