/* folder_stamp.h: tells, without reading any file, whether a folder may have changed. */
#pragma once

#include "hub/digest.h"

/* A hash of the names, identities, sizes and times of the visible files in the folder and in its direct subfolders.
 * False if a later change might leave it the same, as when a file was written a moment ago, or if it cannot be made. */
bool an_folder_stamp(const char *folder, an_sha256 *out);
