/* For kernels that only move elements, and learn their size at launch. */
#pragma once

#include "kernels/cuda/elements.cuh"

/* Calls `use` with a td_word of that size, for the sake of its type. */
template <typename Use> TD_DEVICE void td_with_word(uint32_t size, Use use) {
    switch (size) {
    case 1:
        return use(td_word<1>());
    case 2:
        return use(td_word<2>());
    case 4:
        return use(td_word<4>());
    case 8:
        return use(td_word<8>());
    default:
        return use(td_word<16>());
    }
}
