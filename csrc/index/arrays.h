// The index as Python hands it over.
#pragma once

#include "common/array.h"
#include "index/index.h"

namespace dhgeep {

struct IndexArrays {
  Longs arcs;  // [arcs, 4]
  Ints row_starts;
  Longs entries;  // [2 * edges, 2]

  Index view(const Launch& launch) const {
    return {reinterpret_cast<const Arc*>(arcs.view("arcs", launch, {kAny, 4})),
            row_starts.view("row_starts", launch, {kAny}),
            reinterpret_cast<const Entry*>(entries.view("entries", launch, {kAny, 2})), arcs.extent(0)};
  }
};

}  // namespace dhgeep
