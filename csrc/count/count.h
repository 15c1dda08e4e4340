// count: how many events a node has had, over all relations, before each of several times.
#pragma once

#include "index/index.h"

namespace dhgeep {

struct Count {
  Index index;
  const int32_t* nodes;   // [batch]
  const int64_t* before;  // [batch, times]
  int64_t times;
  int32_t* counts;  // [batch, times]

  HOST_DEVICE void operator()(int64_t item) const {
    int32_t* count = counts + item * times;
    for (int64_t t = 0; t < times; ++t) count[t] = 0;
    for (int64_t arc = 0; arc < index.arc_count; ++arc) {
      const Span row = index.row(arc, nodes[item]);
      if (row.size() == 0) continue;
      for (int64_t t = 0; t < times; ++t) count[t] += index.past(row, before[item * times + t]).size();
    }
  }
};

}  // namespace dhgeep
