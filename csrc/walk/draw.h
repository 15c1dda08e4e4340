// Draws one edge inside a time window, for several walkers at once so that their cache misses overlap.
#pragma once

#include "common/random.h"
#include "index/index.h"

namespace dhgeep {

struct Walker {
  Random random;
  int64_t after, before;  // the window is [after, before); static edges are in every window
  Span open;              // the part of the row that may still be in the window
  int32_t slot;           // the entry drawn

  HOST_DEVICE bool stuck() const { return open.begin >= open.end; }
};

HOST_DEVICE int32_t list_unstuck(const Walker* walkers, const int32_t* from, int32_t count, int32_t* to) {
  int32_t kept = 0;
  for (int32_t i = 0; i < count; ++i) {
    const int32_t number = from[i];
    to[kept] = number;
    kept += !walkers[number].stuck();
  }
  return kept;
}

// Gives each walker listed in `alive` a uniform edge of its window. Those that have none leave the list,
// whose new length is returned. `pending` is scratch space as long as the list.
//
// A draw outside the window rules out everything beyond it, as the row is sorted. That takes about
// 1 + ln(row / window) draws, where a binary search takes log2(row) misses. The loops have no branches
// to mispredict.
HOST_DEVICE int32_t draw_edges(const Entry* entries, Walker* walkers, int32_t* alive, int32_t live, int32_t* pending) {
  for (int32_t count = list_unstuck(walkers, alive, live, pending); count > 0;) {
    for (int32_t i = 0; i < count; ++i) {
      Walker& walker = walkers[pending[i]];
      walker.slot = walker.open.begin + walker.random.below(walker.open.size());
      prefetch(entries + walker.slot);
    }
    int32_t again = 0;
    for (int32_t i = 0; i < count; ++i) {
      const int32_t number = pending[i];
      Walker& walker = walkers[number];
      const int64_t time = entries[walker.slot].time;
      const int32_t late = !is_past(time, walker.before);
      const int32_t early = is_past(time, walker.after) & (time != kStatic);
      walker.open.end -= late * (walker.open.end - walker.slot);
      walker.open.begin += early * (walker.slot + 1 - walker.open.begin);
      pending[again] = number;
      again += (late | early) & !walker.stuck();
    }
    count = again;
  }
  return list_unstuck(walkers, alive, live, alive);
}

}  // namespace dhgeep
