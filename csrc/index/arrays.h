// The index as Python hands it over.
#pragma once

#include <array>

#include "common/array.h"
#include "index/index.h"

namespace dhgeep {

struct IndexArrays {
  Longs arcs;  // [arcs, 4]
  Ints row_starts;
  Longs entries;               // [2 * edges, 2]
  std::vector<Arc> host_arcs;  // a copy, to check arguments against without waiting for a GPU

  IndexArrays(Longs arcs, Ints row_starts, Longs entries, const std::vector<std::array<int64_t, 4>>& listed)
      : arcs(arcs), row_starts(row_starts), entries(entries) {
    require(static_cast<int64_t>(listed.size()) == arcs.extent(0) && listed.size() % 2 == 0, "arcs come in pairs");
    for (const auto& [first_row, first_source, count, first_target] : listed) {
      require(first_row >= 0 && count >= 0 && count < row_starts.size() - first_row, "an arc's rows are missing");
      host_arcs.push_back({first_row, first_source, count, first_target});
    }
  }

  const Arc& arc(int64_t number) const {
    require(number >= 0 && number < static_cast<int64_t>(host_arcs.size()), "no such arc");
    return host_arcs[number];
  }

  Index view(const Launch& launch) const {
    return {reinterpret_cast<const Arc*>(arcs.view("arcs", launch, {kAny, 4})),
            row_starts.view("row_starts", launch, {kAny}),
            reinterpret_cast<const Entry*>(entries.view("entries", launch, {kAny, 2})), arcs.extent(0)};
  }
};

}  // namespace dhgeep
