#include "backend/ane/route.h"

#include "base/assert.h"

const an_ane_route *an_ane_route_find(char letter) {
    static const an_ane_route *const routes[] = {&an_ane_in_memory_route, &an_ane_client_route, &an_ane_e5rt_route};
    AN_ASSERT(letter >= 'A' && letter <= 'C');
    return routes[letter - 'A'];
}
