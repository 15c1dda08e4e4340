// On the GPU a whole warp runs an item that derives from Team, and shares its loops. On the CPU one thread takes
// them whole, and the compiler vectorises them. All members must call `total`, `place`, `append`, `first_with`,
// `in_turn`, `from` and `sync` together.
#pragma once

#include "common/pack.h"
#include "common/portable.h"

#ifdef DHGEEP_LANES
#include "common/lanes.h"
#endif

// TEAM_SHARED marks a variable that all members see. Its item must have a block to itself.
#if defined(__CUDA_ARCH__) || defined(DHGEEP_LANES)
#define IN_WARPS
#define TEAM_SHARED __shared__
#else
#define TEAM_SHARED
#endif

namespace dhgeep {

constexpr int kWarpThreads = 32;

struct OneThread {
  static constexpr int kMembers = 1;
  HOST_DEVICE static int member() { return 0; }
  template <class T>
  HOST_DEVICE static T total(T part) {
    return part;
  }
  // Where a kept item goes in a list of `size`, which grows by all members' kept items, in their order.
  HOST_DEVICE static int32_t place(bool kept, int32_t& size) { return (size += kept) - kept; }
  // The first member that has the same value.
  HOST_DEVICE static int first_with(int32_t) { return 0; }
  // Members with the same key call `body` one after another, so that a sum rounds as on one thread.
  // One that is left over in a step has the key -1.
  template <class Body>
  HOST_DEVICE static void in_turn(int32_t, const Body& body) {
    body();
  }
  // The value that another member has.
  template <class T>
  HOST_DEVICE static T from(int, T value) {
    return value;
  }
  HOST_DEVICE static void sync() {}
  template <class T>
  HOST_DEVICE static void add(T& sum, T part) {
    sum += part;
  }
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
};

#ifdef IN_WARPS
struct Members {
  static constexpr int kMembers = kWarpThreads;
  static constexpr uint32_t kAll = 0xffffffffu;
  HOST_DEVICE static int member() { return threadIdx.x % kWarpThreads; }
  template <class T>
  HOST_DEVICE static T total(T part) {
    for (int gap = kWarpThreads / 2; gap > 0; gap /= 2) part += __shfl_xor_sync(kAll, part, gap);
    return part;
  }
  HOST_DEVICE static int32_t place(bool kept, int32_t& size) {
    const uint32_t keepers = __ballot_sync(kAll, kept);
    const int32_t own = size + __popc(keepers & ((1u << member()) - 1));
    size += __popc(keepers);
    return own;
  }
  HOST_DEVICE static uint32_t all_with(int32_t value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
    uint32_t members = 0;
    for (int other = 0; other < kMembers; ++other) members |= uint32_t{from(other, value) == value} << other;
    return members;
#else
    return __match_any_sync(kAll, value);
#endif
  }
  HOST_DEVICE static int first_with(int32_t value) { return __ffs(all_with(value)) - 1; }
  template <class Body>
  HOST_DEVICE static void in_turn(int32_t key, const Body& body) {
    const int ahead = __popc(all_with(key) & ((1u << member()) - 1)), own = key < 0 ? -1 : ahead;
    for (int turn = 0; __ballot_sync(kAll, own >= turn); ++turn) {
      if (own == turn) body();
      sync();
    }
  }
  template <class T>
  HOST_DEVICE static T from(int other, T value) {
    return __shfl_sync(kAll, value, other);
  }
  HOST_DEVICE static void sync() { __syncwarp(); }
  template <class T>
  HOST_DEVICE static void add(T& sum, T part) {
    atomicAdd(&sum, part);
  }
  HOST_DEVICE static int32_t claim(int32_t& cell, int32_t value) { return atomicCAS(&cell, -1, value); }
  HOST_DEVICE static void set_if(bool holds, int32_t& cell, int32_t value) {
    if (holds) cell = value;
  }
  template <class T>
  HOST_DEVICE static void append(bool kept, T value, T* list, int32_t& size) {
    const int32_t own = place(kept, size);
    if (kept) list[own] = value;
  }
};
#else
using Members = OneThread;
#endif

template <class Own>
struct TeamOf : Own {
  using Own::kMembers, Own::member, Own::sync;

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
};

struct Team : TeamOf<Members> {
  static constexpr int kTeamsInBlock = 4;

  HOST_DEVICE static bool leads() { return member() == 0; }

  template <int kPack>
  HOST_DEVICE static void copy(Packs<kPack>, const float* __restrict from, float* __restrict to, int64_t width) {
#if !defined(__CUDACC__) && !defined(IN_WARPS)
    if (width >= kPack) return Packs<kPack>::copy(from, to, width);
#endif
    for (int64_t c = member(); c < width; c += kMembers) to[c] = from[c];
  }

  template <int kPack>
  HOST_DEVICE static float squared_distance(Packs<kPack>, const float* a, const float* b, int64_t width) {
#if !defined(__CUDACC__) && !defined(IN_WARPS)
    if (width >= kPack) return Packs<kPack>::squared_distance(a, b, width);
#endif
    float part = 0;
    for (int64_t c = member(); c < width; c += kMembers) part += (a[c] - b[c]) * (a[c] - b[c]);
    return total(part);
  }
};

}  // namespace dhgeep
