// walk: meta-path walks, each inside its own time window.
#pragma once

#include "walk/draw.h"

namespace dhgeep {

constexpr int kMaxPathSteps = 32;

// One step of the meta-path, with what a walker needs on arrival.
struct Leg {
  int64_t next_rows;  // added to the node reached, it gives the row of the next step
  int32_t first_target;
  int32_t next;  // the next step's place in the path
};

struct Walks {
  Index index;
  Arc first_arc;
  Leg legs[kMaxPathSteps];
  const int64_t *starts, *after, *before;  // [walks]; `after` may be null
  int64_t walks, length;                   // length > 0
  int32_t recency;                         // a step takes the latest of this many uniform draws
  uint64_t seed;
  int64_t* nodes;     // [walks, length + 1], numbered within their types
  int64_t* edge_ids;  // [walks, length], or null
  int64_t group;      // walks in an item
};

// Item i is the walks from i * group on, of which kLanes are under way at a time, each at its own step. The
// result depends on neither number. kPlain leaves out the lower bound, recency and edge ids.
template <int32_t kLanes, bool kPlain>
struct WalkGroup : Walks {
  HOST_DEVICE void operator()(int64_t item) const {
    int64_t next = item * group;
    const int64_t end = lesser(walks, next + group);
    Lane lanes[kLanes];
    Lane* last = lanes;
    while (last < lanes + kLanes && start_next(*last, next, end)) ++last;
    while (last > lanes) {
      for (Lane* lane = lanes; lane < last; ++lane) lane->walker.draw(index.entries);
      for (Lane* lane = last; lane-- > lanes;)
        if (__builtin_expect(!advance(*lane), 0)) {
          finish(*lane);
          if (!start_next(*lane, next, end)) *lane = *--last;
        }
    }
  }

 private:
  struct Lane {
    Walker walker;
    int64_t *out, *stop;  // where the next node goes, and the end of the walk's row
    int32_t leg;
    int32_t round, held;  // for recency: the draws accepted in this step, and the latest of them
  };

  // Puts the next walk that can take a step in the lane; false once there is none.
  HOST_DEVICE bool start_next(Lane& lane, int64_t& next, int64_t end) const {
    while (next < end) {
      const int64_t walk = next++;
      if (next + 8 < end) prefetch(index.row_starts + first_arc.first_row + static_cast<uint32_t>(starts[next + 8]));
      const Span row = index.row(first_arc, first_arc.first_source + static_cast<uint32_t>(starts[walk]));
      int64_t* trace = nodes + walk * (length + 1);
      if (next + 16 < end)  // the row that will soon be written
        for (int64_t i = 0; i <= lesser<int64_t>(length, 64); i += 8) prefetch(trace + 16 * (length + 1) + i);
      *trace = starts[walk];
      lane = {{Random::keyed(seed, walk), before[walk], row, 0}, trace + 1, trace + length + 1, 0, 0, 0};
      if (!lane.walker.stuck()) return true;
      finish(lane);
    }
    return false;
  }

  // Judges the lane's draw; false when its walk is over.
  HOST_DEVICE bool advance(Lane& lane) const {
    Walker walker = lane.walker;
    const int64_t time = index.entries[walker.slot].time;
    bool moves = kPlain || !after ? walker.accepts(time) : walker.accepts(time, after[number(lane)]);
    if (!kPlain && moves) {
      if (lane.round == 0 || time > index.entries[lane.held].time) lane.held = walker.slot;
      walker.slot = lane.held;
      lane.round = (lane.round + 1) % recency;
      moves = lane.round == 0;
      if (edge_ids) edge_ids[lane.out - nodes - number(lane) - 1] = index.entries[walker.slot].edge_id;
    }
    const Leg& leg = legs[lane.leg];
    const int32_t node = index.entries[walker.slot].neighbour;
    const int32_t* row = index.row_starts + (leg.next_rows + node);
    *lane.out = node - leg.first_target;  // a refused draw is overwritten
    lane.out += moves;
    lane.leg = choose(moves, leg.next, lane.leg);
    walker.open = {choose(moves, row[0], walker.open.begin), choose(moves, row[1], walker.open.end)};
    lane.walker.open = walker.open;
    return !walker.stuck() && lane.out != lane.stop;
  }

  HOST_DEVICE void finish(const Lane& lane) const {
    for (int64_t* out = lane.out; out < lane.stop; ++out) {
      *out = -1;
      if (!kPlain && edge_ids) edge_ids[out - nodes - number(lane) - 1] = -1;
    }
  }

  HOST_DEVICE int64_t number(const Lane& lane) const { return (lane.stop - nodes) / (length + 1) - 1; }
};

}  // namespace dhgeep
