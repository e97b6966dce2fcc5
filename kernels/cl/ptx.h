// NVIDIA's asynchronous copies from global to local memory, as inline PTX.
#ifndef PTX_H
#define PTX_H

#include "vector.h"

INLINE uint local_address(const __local void *pointer) {
    return (uint)(size_t)pointer;
}

// Starts to copy 4, 8 or 16 aligned bytes. Only the widest copy can bypass the first-level cache.
INLINE void start_copying(__local void *to, const __global void *from, int bytes) {
#define COPY(cache, size) \
    __asm__ volatile("cp.async." cache ".shared.global [%0], [%1], " size ";" \
                 :: "r"(local_address(to)), "l"((ulong)from) : "memory")
    if (bytes == 16) COPY("cg", "16");
    else if (bytes == 8) COPY("ca", "8");
    else COPY("ca", "4");
#undef COPY
}

// Ends a group of copies.
#define COMMIT_COPIES() __asm__ volatile("cp.async.commit_group;" ::: "memory")

// Waits until at most this many of the work-item's groups are unfinished.
#define AWAIT_COPIES_BUT(groups) __asm__ volatile("cp.async.wait_group %0;" :: "n"(groups) : "memory")

#endif
