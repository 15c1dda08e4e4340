// Draws one edge of a row, uniformly among those inside a time window.
//
// A draw outside the window rules out everything beyond it, as the row is sorted. That takes about
// 1 + ln(row / window) draws, where a binary search takes log2(row) cache misses. Callers advance many
// walkers in turn, without branches, so that their misses overlap.
#pragma once

#include "common/random.h"
#include "index/index.h"

namespace dhgeep {

struct Walker {
  Random random;
  int64_t before;
  Span open;     // the part of the row that may still be in the window
  int32_t slot;  // the entry drawn

  HOST_DEVICE bool stuck() const { return open.begin >= open.end; }

  HOST_DEVICE void draw(const Entry* entries) {
    slot = open.begin + random.below(static_cast<uint32_t>(open.end) - static_cast<uint32_t>(open.begin));
    prefetch(entries + slot);
  }

  // Whether the entry drawn, of this time, is history.
  HOST_DEVICE bool accepts(int64_t time) {
    const bool past = is_past(time, before);
    open.end = choose(past, open.end, slot);
    return past;
  }

  // Whether it lies in [after, before). Static edges are in every window.
  HOST_DEVICE bool accepts(int64_t time, int64_t after) {
    const bool early = is_past(time, after) & (time != kStatic);
    open.begin = choose(early, slot + 1, open.begin);
    return accepts(time) & !early;
  }
};

}  // namespace dhgeep
