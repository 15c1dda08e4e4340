// Sixteen floats as one value, for the CPU's row loops. The compiler maps it to the processor's registers.
//
// A row is covered by whole packs, of which the last is moved back to end with the row. That spares the
// scalar tail, which costs as much as the rest at 100 columns.
#pragma once

#include <cstdint>

namespace dhgeep {

constexpr int64_t kPack = 16;
typedef float Pack __attribute__((vector_size(4 * kPack), aligned(4), may_alias));

inline const Pack& pack_at(const float* columns) { return *reinterpret_cast<const Pack*>(columns); }
inline Pack& pack_at(float* columns) { return *reinterpret_cast<Pack*>(columns); }

inline void packed_copy(const float* from, float* to, int64_t width) {
  for (int64_t c = 0; c < width; c += kPack) {
    const int64_t column = c + kPack < width ? c : width - kPack;
    pack_at(to + column) = pack_at(from + column);
  }
}

inline float packed_squared_distance(const float* a, const float* b, int64_t width) {
  static constexpr float kLastOnes[2 * kPack] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                                                 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  const int64_t last = width - kPack, tail = width % kPack;
  Pack sum = (pack_at(a + last) - pack_at(b + last)) * pack_at(kLastOnes + tail);
  sum *= sum;
  for (int64_t c = 0; c <= last; c += kPack) {
    const Pack gap = pack_at(a + c) - pack_at(b + c);
    sum += gap * gap;
  }
  float total = 0;
#pragma GCC unroll 1
  for (int64_t c = 0; c < kPack; ++c) total += sum[c];
  return total;
}

}  // namespace dhgeep
