/* mlx.h: Apple's MLX, through a plug-in that is built from plugin/ and loaded at run time. */
#pragma once

#include "backend/backend.h"

an_code an_mlx_find(const an_backend **out, an_error *error);

/* The plug-in's one entry. It shares anneal's inner structs, so it gives NULL to any other version. */
#define AN_MLX_ENTRY "anneal_mlx_backend"
typedef const an_backend *an_mlx_entry(const char *version, size_t layout);
#define AN_MLX_LAYOUT                                                                                                  \
    (sizeof(an_backend) + sizeof(an_type) + sizeof(an_step) + sizeof(an_op) + sizeof(an_func) + sizeof(an_exec_info) + \
     AN_OP_COUNT)
