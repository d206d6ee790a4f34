/* huggingface.h: the format of a Hugging Face folder: config.json and safetensors, which MLX may have quantised. */
#pragma once

#include "model/source/source.h"

/* As an_model_source_open. */
an_model_source *an_huggingface_open(const an_model_dir *dir, bool text_only);
