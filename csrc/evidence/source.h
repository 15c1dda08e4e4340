// Whom a query is about.
#pragma once

#include "timeline/timeline.h"

namespace dhgeep {

// Its own events are read from `timeline`: the graph's, or for a visitor a small one whose neighbours are the graph's
// nodes. All other nodes' events are always the graph's.
struct Source {
  const Timeline& timeline;
  int32_t self;  // in that timeline
  int64_t now;   // likewise
  int32_t node;  // in the graph, or kStranger
};

constexpr int32_t kStranger = INT32_MAX;

}  // namespace dhgeep
