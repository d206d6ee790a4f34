/* package.h: .mlpackage folders, which hold a program as a Core ML protobuf instead of text. */
#pragma once

#include "ir/ir.h"

/* The program of a folder with a Manifest.json. Blobs are left unbound. */
an_code an_mil_read_package(const char *folder, an_program **out, an_error *error);
