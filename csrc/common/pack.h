// A vector register of floats, for the CPU's row loops.
//
// A row is covered by whole packs, of which the last is moved back to end with the row. That spares the
// scalar tail, which costs as much as the rest at 100 columns.
#pragma once

#include <cstdint>

namespace dhgeep {

// An item that takes one as its second argument learns how many floats the processor's registers hold. GCC keeps a
// wider vector in memory.
template <int kPack, class Float = float>  // GCC ignores a dependent size on a plain float
struct Packs {
#ifndef __CUDACC__
  typedef Float Pack __attribute__((vector_size(4 * kPack), aligned(4), may_alias));

  static const Pack& at(const float* columns) { return *reinterpret_cast<const Pack*>(columns); }
  static Pack& at(float* columns) { return *reinterpret_cast<Pack*>(columns); }

  static void copy(const float* from, float* to, int64_t width) {
    for (int64_t c = 0; c < width; c += kPack) {
      const int64_t column = c + kPack < width ? c : width - kPack;
      at(to + column) = at(from + column);
    }
  }

  static float squared_distance(const float* a, const float* b, int64_t width) {
    static constexpr float kLastOnes[] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                                          1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    const int64_t last = width - kPack, tail = width % kPack;
    Pack sum = (at(a + last) - at(b + last)) * at(kLastOnes + 16 - kPack + tail);
    sum *= sum;
    for (int64_t c = 0; c <= last; c += kPack) {
      const Pack gap = at(a + c) - at(b + c);
      sum += gap * gap;
    }
    float total = 0;
#pragma GCC unroll 1
    for (int64_t c = 0; c < kPack; ++c) total += sum[c];
    return total;
  }
#endif
};

}  // namespace dhgeep
