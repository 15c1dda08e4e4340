// Ops on rows of a table: their first values, and gathering and Adam for those that a batch touched.
#pragma once

#include "common/random.h"
#include "common/team.h"

namespace dhgeep {

// Uniform in [-scale, scale), keyed by the row's number.
struct InitialRow {
  int64_t first, dim;
  float scale;
  uint64_t seed;
  float* table;  // [nodes, dim]

  HOST_DEVICE void operator()(int64_t row) const {
    Random random = Random::keyed(seed, first + row);
    for (int64_t c = 0; c < dim; ++c) table[row * dim + c] = scale * (2 * random.unit() - 1);
  }
};

struct TouchedRows : Team {
  static constexpr int64_t kLookahead = 8;
  int64_t table_rows, dim, count;
  const int64_t* rows;  // [count]; one outside the table is padding
  float* table;         // [table_rows, dim]

  HOST_DEVICE bool in_table(int64_t i) const { return i < count && rows[i] >= 0 && rows[i] < table_rows; }
};

struct GatherRow : TouchedRows {
  float* block;  // [count, dim]

  template <int kPack = 1>
  HOST_DEVICE void operator()(int64_t i, Packs<kPack> packs = {}) const {
    if (kMembers == 1 && dim == 1) return void(block[i] = in_table(i) ? table[rows[i]] : 0.f);
    if (in_table(i + kLookahead)) prefetch_row(table + rows[i + kLookahead] * dim, dim);
    float* __restrict to = block + i * dim;
    if (in_table(i)) return copy(packs, table + rows[i] * dim, to, dim);
    for (int64_t c = member(); c < dim; c += kMembers) to[c] = 0;
  }
};

// In memory, so that a CUDA graph can be replayed with another.
struct Pace {
  float rate;  // with the bias correction folded in
  float kept;  // of a value, after weight decay
};

// The rows must be distinct.
struct AdamRow : TouchedRows {
  static constexpr int64_t kWarpColumns = 128;
  const float* grads;  // [count, dim]
  const Pace* pace;
  float beta1, beta2, epsilon;
  float* moments;  // [table_rows, 2, dim]
  int64_t parts;   // warps that share a row, since a whole network is one

  HOST_DEVICE void operator()(int64_t item) const {
    if constexpr (kMembers > 1) {
      const int64_t first = item % parts * kWarpColumns;
      if (in_table(item / parts)) update(item / parts, dim, first, lesser(dim, first + kWarpColumns));
    } else if (in_table(item)) {
      if (dim == 1) return update(item, 1, 0, 1);  // a constant width spares the vector loop
      if (in_table(item + kLookahead)) {
        prefetch_row(table + rows[item + kLookahead] * dim, dim);
        prefetch_row(moments + rows[item + kLookahead] * 2 * dim, 2 * dim);
      }
      update(item, dim, 0, dim);
    }
  }

  HOST_DEVICE void update(int64_t i, int64_t dim, int64_t first, int64_t end) const {
    const auto [rate, kept] = *pace;
    const float* __restrict grad = grads + i * dim;
    float* __restrict value = table + rows[i] * dim;
    float* __restrict mean = moments + rows[i] * 2 * dim;
    float* __restrict square = mean + dim;
    if (kept != 1)
      for (int64_t c = first + member(); c < end; c += kMembers) value[c] *= kept;
    for (int64_t c = first + member(); c < end; c += kMembers) {
      mean[c] = beta1 * mean[c] + (1 - beta1) * grad[c];
      square[c] = beta2 * square[c] + (1 - beta2) * grad[c] * grad[c];
      value[c] -= rate * mean[c] / (sqrtf(square[c]) + epsilon);
    }
  }
};

}  // namespace dhgeep
