/* assert.h: contracts between anneal's own parts. They are checked only under AN_DEBUG, which the Debug and sanitized
 * builds define, because a released library never aborts. What a caller or a file can get wrong is an error instead. */
#pragma once

#ifdef AN_DEBUG
#undef NDEBUG
#include <assert.h>
#define AN_ASSERT(condition) assert(condition)
#else
/* The condition is still compiled, so it cannot go stale, and its variables count as used. */
#define AN_ASSERT(condition) ((void)sizeof(!(condition)))
#endif
