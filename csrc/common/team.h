// On the GPU a whole warp runs an item that derives from Team, and shares its loops. On the CPU one thread takes
// them whole, and the compiler vectorises them. All members must call `total`, `place`, `append` and `sync` together.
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
  template <class T>
  HOST_DEVICE static T total(T part) {
    for (int gap = kWarpThreads / 2; gap > 0; gap /= 2) part += __shfl_xor_sync(0xffffffffu, part, gap);
    return part;
  }
  HOST_DEVICE static int32_t place(bool kept, int32_t& size) {
    const uint32_t keepers = __ballot_sync(0xffffffffu, kept);
    const int32_t own = size + __popc(keepers & ((1u << member()) - 1));
    size += __popc(keepers);
    return own;
  }
  HOST_DEVICE static void sync() { __syncwarp(); }
  HOST_DEVICE static void add(float& sum, float part) { atomicAdd(&sum, part); }
  HOST_DEVICE static int32_t claim(int32_t& cell, int32_t value) { return atomicCAS(&cell, -1, value); }
  HOST_DEVICE static void set_if(bool holds, int32_t& cell, int32_t value) {
    if (holds) cell = value;
  }
  template <class T>
  HOST_DEVICE static void append(bool kept, T value, T* list, int32_t& size) {
    const int32_t own = place(kept, size);
    if (kept) list[own] = value;
  }
#else
  static constexpr int kMembers = 1;
  HOST_DEVICE static int member() { return 0; }
  template <class T>
  HOST_DEVICE static T total(T part) {
    return part;
  }
  // Where a kept item goes in a list of `size`, which grows by all members' kept items, in their order.
  HOST_DEVICE static int32_t place(bool kept, int32_t& size) { return (size += kept) - kept; }
  HOST_DEVICE static void sync() {}
  HOST_DEVICE static void add(float& sum, float part) { sum += part; }
  // Fills a cell that holds -1, and returns what it held.
  HOST_DEVICE static int32_t claim(int32_t& cell, int32_t value) {
    const int32_t held = cell;
    cell = choose(held < 0, value, held);
    return held;
  }
  HOST_DEVICE static void set_if(bool holds, int32_t& cell, int32_t value) { cell = choose(holds, value, cell); }
  // Appends the kept values to a list that has room for one more.
  template <class T>
  HOST_DEVICE static void append(bool kept, T value, T* list, int32_t& size) {
    list[place(kept, size)] = value;
  }
#endif

  // body(i) for i in [0, count).
  template <class Body>
  HOST_DEVICE static void share(int32_t count, const Body& body) {
    for (int32_t i = member(); i < count; i += kMembers) body(i);
    sync();
  }

  // For a body that calls the team together: a member that is left over gets the last i again, and is not `active`.
  template <class Body>
  HOST_DEVICE static void in_step(int32_t count, const Body& body) {
    for (int32_t first = 0; first < count; first += kMembers) {
      const bool active = kMembers == 1 || first + member() < count;
      body(active ? first + member() : count - 1, active);
    }
    sync();
  }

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
