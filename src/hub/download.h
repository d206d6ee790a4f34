/* download.h: brings one file into the snapshot. A blob gets its name only after its hash has been checked. */
#pragma once

#include "hub/remote.h"

/* A sound blob is reused, a partial one resumed and a damaged one fetched again. */
an_code an_hub_download(an_hub_session *session, const an_hub_file *file, an_error *error);
