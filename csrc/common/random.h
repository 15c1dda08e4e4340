// Counter-based randomness: a draw depends on its key alone, never on the thread or device that makes it.
#pragma once

#include "common/portable.h"

namespace dhgeep {

// The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
HOST_DEVICE uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
  return x ^ (x >> 31);
}

HOST_DEVICE uint64_t high_product(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
#endif
}

struct Random {
  static constexpr uint64_t kStride = 0x9e3779b97f4a7c15ull;
  static constexpr uint64_t kStep = 0xa0761d6478bd642full;
  uint64_t counter;

  HOST_DEVICE static Random keyed(uint64_t seed, uint64_t key) {
    return {scramble(scramble(seed + kStride) + key * kStride)};
  }

  HOST_DEVICE Random after(int32_t draws) const { return {counter + draws * kStep}; }

  // The output function of wyrand (Wang Yi): a single multiplication.
  HOST_DEVICE uint64_t next() {
    counter += kStep;
    const uint64_t other = counter ^ 0xe7037ed1a0b428dbull;
    return counter * other ^ high_product(counter, other);
  }

  // Uniform in [0, count).
  HOST_DEVICE int32_t below(uint32_t count) { return static_cast<int32_t>(high_product(next(), count)); }

  // Uniform in [0, 1).
  HOST_DEVICE float unit() { return static_cast<int32_t>(next() >> 40) * 0x1p-24f; }
};

}  // namespace dhgeep
