#pragma once

static size_t first_element(void) {
    return get_global_id(0) * UNROLL;
}
