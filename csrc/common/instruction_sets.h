// The CPU's loops are compiled once for each instruction set, so that a wheel runs on any processor.
#pragma once

#include <cstdint>
#include <type_traits>

#include "common/pack.h"

#if defined(__x86_64__) && !defined(__CUDACC__)
#define TARGET(features) __attribute__((flatten, target(features)))
#define HAS(feature) __builtin_cpu_supports(feature)
#else
#define TARGET(features)
#define HAS(feature) false
#endif

namespace dhgeep {

enum InstructionSet { kBaseline, kAvx2, kAvx512 };

inline InstructionSet widest_supported() {
  if (!(HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))) return kBaseline;
  return HAS("avx512f") && HAS("avx512vl") && HAS("avx512bw") && HAS("avx512dq") ? kAvx512 : kAvx2;
}

#ifdef DHGEEP_ISA  // forced by the build
constexpr bool is_compiled(InstructionSet set) { return set == DHGEEP_ISA; }
inline InstructionSet instruction_set() { return DHGEEP_ISA; }
#else
constexpr bool is_compiled(InstructionSet) { return true; }
inline InstructionSet instruction_set() { return widest_supported(); }
#endif

template <int kPack, class Item>
void in_packs(const Item& item, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    if constexpr (std::is_invocable_v<const Item, int64_t, Packs<kPack>>)
      item(i, Packs<kPack>{});
    else
      item(i);
  }
}

template <class Item>
TARGET("avx512f,avx512vl,avx512bw,avx512dq,fma,bmi,bmi2")
void with_avx512(const Item item, int64_t begin, int64_t end) {
  in_packs<16>(item, begin, end);
}

template <class Item>
TARGET("avx2,fma,bmi,bmi2")
void with_avx2(const Item item, int64_t begin, int64_t end) {
  in_packs<8>(item, begin, end);
}

template <class Item>
__attribute__((flatten)) void with_baseline(const Item item, int64_t begin, int64_t end) {
  in_packs<4>(item, begin, end);
}

// item(i) for i in [begin, end), on this thread.
template <class Item>
void for_range(const Item& item, int64_t begin, int64_t end) {
  if constexpr (is_compiled(kAvx512))
    if (instruction_set() == kAvx512) return with_avx512(item, begin, end);
  if constexpr (is_compiled(kAvx2))
    if (instruction_set() == kAvx2) return with_avx2(item, begin, end);
  if constexpr (is_compiled(kBaseline)) with_baseline(item, begin, end);
}

}  // namespace dhgeep

#undef TARGET
#undef HAS
