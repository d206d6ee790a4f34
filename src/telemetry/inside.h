/* inside.h: the parsers that the fuzzer reaches. */
#pragma once

#include "telemetry/otlp_protobuf.h"
#include "telemetry/wandb_settings.h"
