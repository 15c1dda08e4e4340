// An item that derives from Team works on embedding rows. On the GPU a whole warp runs it and shares the
// columns; on the CPU one thread takes them all, and the compiler vectorises the loop.
#pragma once

#include "common/portable.h"
#ifndef __CUDACC__
#include "common/pack.h"
#endif

namespace dhgeep {

constexpr int kWarpThreads = 32;

struct Team {
#ifdef __CUDA_ARCH__
  static constexpr int kMembers = kWarpThreads;
  HOST_DEVICE static int member() { return threadIdx.x % kWarpThreads; }
  HOST_DEVICE static float total(float part) {
    for (int gap = kWarpThreads / 2; gap > 0; gap /= 2) part += __shfl_xor_sync(0xffffffffu, part, gap);
    return part;
  }
#else
  static constexpr int kMembers = 1;
  HOST_DEVICE static int member() { return 0; }
  HOST_DEVICE static float total(float part) { return part; }
#endif

  HOST_DEVICE static bool leads() { return member() == 0; }

  HOST_DEVICE static void copy(const float* __restrict from, float* __restrict to, int64_t width) {
#ifndef __CUDACC__
    if (width >= kPack) return packed_copy(from, to, width);
#endif
    for (int64_t c = member(); c < width; c += kMembers) to[c] = from[c];
  }

  HOST_DEVICE static float squared_distance(const float* a, const float* b, int64_t width) {
#ifndef __CUDACC__
    if (width >= kPack) return packed_squared_distance(a, b, width);
#endif
    float part = 0;
    for (int64_t c = member(); c < width; c += kMembers) part += (a[c] - b[c]) * (a[c] - b[c]);
    return total(part);
  }
};

}  // namespace dhgeep
