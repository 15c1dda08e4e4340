// count: how many events a node has had, over all relations, before each of several times.
#pragma once

#include "common/team.h"
#include "index/index.h"

namespace dhgeep {

struct Count : Team {
  Index index;
  const int32_t* nodes;   // [batch]
  const int64_t* before;  // [batch, times]
  int64_t times;
  int32_t* counts;  // [batch, times]
  int64_t batch, group;

  // Item i is the `group` nodes from i * group on. They share each arc, whose rows then stay in the cache.
  HOST_DEVICE void operator()(int64_t item) const {
    const int64_t begin = item * group, end = lesser(batch, begin + group);
    for (int64_t i = begin * times + member(); i < end * times; i += kMembers) counts[i] = 0;
    sync();
    for (int64_t number = member(); number < index.arc_count; number += kMembers) {
      const Arc arc = index.arcs[number];
      for (int64_t query = begin; query < end; ++query) {
        const Span row = index.row(arc, nodes[query]);
        if (row.size() == 0) continue;
        for (int64_t i = query * times; i < (query + 1) * times; ++i) add(counts[i], index.past(row, before[i]).size());
      }
    }
  }
};

}  // namespace dhgeep
