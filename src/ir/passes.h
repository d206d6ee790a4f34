/* passes.h: rewrites of a verified function. Each takes linear time. After a failure the function is fit only to be
 * freed. What a pass leaves unused stays until an_pass_prune. */
#pragma once

#include "ir/pass_fuse.h"
#include "ir/pass_merge.h"
#include "ir/pass_prune.h"
#include "ir/pass_simplify.h"
