// walk: meta-path walks, each inside its own time window.
#pragma once

#include "walk/draw.h"

namespace dhgeep {

struct Walks {
  Index index;
  const int32_t* path;  // arcs, repeated for as long as the walk lasts
  int64_t path_length;
  const int64_t *starts, *after, *before;  // [walks]; `after` may be null
  int64_t walks, length;
  int32_t recency;  // a step takes the latest of this many uniform draws
  uint64_t seed;
  int64_t* nodes;     // [walks, length + 1], numbered within their types
  int64_t* edge_ids;  // [walks, length], or null
};

// Item i is the walks from i * kLanes on. The result does not depend on kLanes.
template <int32_t kLanes>
struct WalkGroup : Walks {
  HOST_DEVICE void operator()(int64_t group) const {
    const int64_t first = group * kLanes;
    int32_t live = static_cast<int32_t>(lesser<int64_t>(kLanes, walks - first));
    Walker walkers[kLanes];
    int32_t alive[kLanes], pending[kLanes];
    int64_t position[kLanes];
    int64_t* const trace = nodes + first * (length + 1);

    for (int64_t i = 0; i < live * (length + 1); ++i) trace[i] = -1;
    if (edge_ids)
      for (int64_t i = 0; i < live * length; ++i) edge_ids[first * length + i] = -1;
    for (int32_t lane = 0; lane < live; ++lane) {
      const int64_t walk = first + lane;
      walkers[lane] = {Random::keyed(seed, walk), after ? after[walk] : kStatic, before[walk], {0, 0}, 0};
      trace[lane * (length + 1)] = starts[walk];
      position[lane] = index.arcs[path[0]].first_source + static_cast<uint32_t>(starts[walk]);
      alive[lane] = lane;
    }

    for (int64_t step = 0; step < length && live > 0; ++step) {
      const Arc arc = index.arcs[path[step % path_length]];
      const Arc& next = index.arcs[path[(step + 1) % path_length]];
      const int64_t next_rows = next.first_row - next.first_source;
      for (int32_t i = 0; i < live; ++i) walkers[alive[i]].open = index.row(arc, position[alive[i]]);
      live = draw_edges(index.entries, walkers, alive, live, pending);
      for (int32_t round = 1; round < recency; ++round) redraw_later(walkers, alive, live);
      for (int32_t i = 0; i < live; ++i) {
        const int32_t lane = alive[i];
        const Entry& entry = index.entries[walkers[lane].slot];
        position[lane] = entry.neighbour;
        prefetch(index.row_starts + next_rows + entry.neighbour);
        trace[lane * (length + 1) + step + 1] = entry.neighbour - arc.first_target;
        if (edge_ids) edge_ids[(first + lane) * length + step] = entry.edge_id;
      }
    }
  }

 private:
  HOST_DEVICE void redraw_later(Walker* walkers, int32_t* alive, int32_t live) const {
    int32_t held[kLanes], pending[kLanes];
    for (int32_t i = 0; i < live; ++i) held[i] = walkers[alive[i]].slot;
    draw_edges(index.entries, walkers, alive, live, pending);
    for (int32_t i = 0; i < live; ++i) {
      int32_t& slot = walkers[alive[i]].slot;
      if (index.entries[held[i]].time >= index.entries[slot].time) slot = held[i];
    }
  }
};

}  // namespace dhgeep
