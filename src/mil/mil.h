/* mil.h: MIL programs in and out. Reading checks the syntax and resolves names; an_verify checks the rest. */
#pragma once

#include "mil/bind.h"
#include "mil/decode/model.h"
#include "mil/parse/program.h"
#include "mil/print.h"
#include "mil/read.h"
#include "mil/write.h"
