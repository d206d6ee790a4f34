#pragma once

#include "backend/runner.h"

extern const an_runner an_ane_runner;
