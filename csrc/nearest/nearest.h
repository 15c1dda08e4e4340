// affinities: equation 1 for listed pairs. A pair's value does not depend on the rest of the batch.
#pragma once

#include "common/team.h"

namespace dhgeep {

struct Affinities : Team {
  static constexpr int64_t kLookahead = 4;
  int64_t table_rows, dim, width;
  const float* queries;  // [batch, dim]
  const float* table;    // [table_rows, dim]
  const int32_t* rows;   // [batch, width]; one outside the table gives -inf
  float* out;            // [batch, width]

  HOST_DEVICE void operator()(int64_t item) const {
    const int32_t* row = rows + item * width;
    const auto real = [&](int64_t k) { return k < width && row[k] >= 0 && row[k] < table_rows; };
    for (int64_t k = 0; k < width; ++k) {
      if (real(k + kLookahead)) prefetch_row(table + row[k + kLookahead] * dim, dim);
      const float distance = real(k) ? squared_distance(queries + item * dim, table + row[k] * dim, dim) : INFINITY;
      if (leads()) out[item * width + k] = -distance;
    }
  }
};

}  // namespace dhgeep
