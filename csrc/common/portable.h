// What lets one per-item function compile for the CPU and for the GPU.
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__ inline
#else
#define HOST_DEVICE inline
#endif

namespace dhgeep {

HOST_DEVICE void prefetch([[maybe_unused]] const void* address) {
#ifndef __CUDA_ARCH__
  __builtin_prefetch(address);
  asm volatile("");  // else GCC finds that a function which only prefetches does nothing, and drops it
#endif
}

HOST_DEVICE void prefetch_row(const float* row, int64_t width) {
  for (int64_t column = 0; column < width; column += 16) prefetch(row + column);
  if (width > 0) prefetch(row + width - 1);
}

template <class T>
HOST_DEVICE T lesser(T a, T b) {
  return b < a ? b : a;
}

// `which ? a : b` for a condition that cannot be predicted, which the compiler would turn into a branch.
HOST_DEVICE int32_t choose(bool which, int32_t a, int32_t b) {
#if defined(__x86_64__) && !defined(__CUDACC__)
  asm("test %1, %1; cmovnz %2, %0" : "+r"(b) : "q"(which), "rm"(a) : "cc");
  return b;
#else
  return which ? a : b;
#endif
}

// exp(-x) for x >= 0, within a millionth. Unlike the C library's it inlines and vectorises, and it stops
// at 2^-60, so it can be divided by, and stays above the subnormal numbers that slow some processors.
HOST_DEVICE float fade(float x) {
  const float halvings = -lesser(60.f, -lesser(60.f, x * 1.44269504f));
  const auto whole = static_cast<int32_t>(halvings + 0.5f);
  const float r = (whole - halvings) * 0.69314718f;
  const float series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
  const uint32_t bits = static_cast<uint32_t>(127 - whole) << 23;
  float power;
  __builtin_memcpy(&power, &bits, sizeof power);
  return series * power;
}

// log(x) for a finite x >= 1, within a millionth. It inlines and vectorises too.
HOST_DEVICE float logarithm(float x) {
  uint32_t bits;
  __builtin_memcpy(&bits, &x, sizeof bits);
  const auto doublings = static_cast<int32_t>((bits - 0x3f3504f3) >> 23);  // leaves between 1 / sqrt 2 and sqrt 2
  bits -= static_cast<uint32_t>(doublings) << 23;
  float rest;
  __builtin_memcpy(&rest, &bits, sizeof rest);
  const float z = (rest - 1) / (rest + 1), square = z * z;
  return doublings * 0.69314718f + z * (2 + square * (2 / 3.f + square * (2 / 5.f + square * (2 / 7.f))));
}

}  // namespace dhgeep
