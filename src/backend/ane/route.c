#include "backend/ane/route.h"

#include "base/assert.h"

const an_route *an_ane_route(char letter) {
    static const an_route *const routes[] = {&an_ane_in_memory_route, &an_ane_client_route, &an_ane_e5rt_route};
    AN_ASSERT(letter >= 'A' && letter <= 'C');
    return routes[letter - 'A'];
}
