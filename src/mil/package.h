/* package.h: .mlpackage folders, which hold a program as a Core ML protobuf instead of text. */
#pragma once

#include "ir/diagnostics.h"

/* As an_mil_read, for a folder with a Manifest.json. */
an_code an_mil_read_package(const char *folder, an_program **out, an_diagnostics *list, an_error *error);
