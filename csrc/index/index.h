// The time-sorted adjacency that every sampler reads.
//
// An arc is one relation in one direction. It has a row for each node of its source type, and a row holds
// that node's edges by (time, neighbour). Nodes are numbered across all types.
#pragma once

#include "common/portable.h"

namespace dhgeep {

// The time of an edge that has none, which sorts before every other.
constexpr int64_t kStatic = INT64_MIN;

// The time rule: history is strictly before the query.
HOST_DEVICE bool is_past(int64_t time, int64_t before) { return time < before; }

// Subtracts as integers: a float cannot tell Unix seconds a minute apart. Static edges do not age.
HOST_DEVICE float age(int64_t time, int64_t now, double unit) {
  const uint64_t elapsed = static_cast<uint64_t>(now) - static_cast<uint64_t>(time);
  return time == kStatic ? 0.f : static_cast<float>(static_cast<double>(elapsed) / unit);
}

// `type_starts` has each type's first node. A node out of range gets the nearest type.
HOST_DEVICE int64_t type_of(int64_t node, const int64_t* type_starts, int64_t types) {
  int64_t type = 0;
  while (type + 1 < types && node >= type_starts[type + 1]) ++type;
  return type;
}

// Time and neighbour share a cache line, so one miss both tests and takes an edge.
struct alignas(16) Entry {
  int64_t time;
  int32_t neighbour;
  int32_t edge_id;
};

struct Arc {
  int64_t first_row, first_source, source_count, first_target;

  HOST_DEVICE bool leaves(int64_t node) const { return node >= first_source && node < first_source + source_count; }
};

// Positions [begin, end) in Index::entries.
struct Span {
  int32_t begin, end;

  HOST_DEVICE int32_t size() const { return end - begin; }
};

// The part of a row of time-sorted entries that is history at `before`.
template <class Timed>
HOST_DEVICE Span past_of(const Timed* entries, Span row, int64_t before) {
  int32_t end = row.begin;
  for (int32_t left = row.size(); left > 0;) {
    const int32_t half = left / 2;
    const bool visible = is_past(entries[end + half].time, before);
    end = visible ? end + half + 1 : end;
    left = visible ? left - half - 1 : half;
  }
  return {row.begin, end};
}

struct Index {
  const Arc* arcs;
  const int32_t* row_starts;
  const Entry* entries;
  int64_t arc_count;

  // Empty for a node of another type.
  HOST_DEVICE Span row(const Arc& arc, int64_t node) const {
    if (!arc.leaves(node)) return {0, 0};
    const int32_t* start = row_starts + arc.first_row + (node - arc.first_source);
    return {start[0], start[1]};
  }

  // Empty also for an arc that does not exist, such as the -1 that ends a path.
  HOST_DEVICE Span row(int64_t arc, int64_t node) const {
    return arc >= 0 && arc < arc_count ? row(arcs[arc], node) : Span{0, 0};
  }

  HOST_DEVICE void prefetch_row(int64_t arc, int64_t node) const {
    if (arc >= 0 && arc < arc_count) prefetch(row_starts + arcs[arc].first_row + (node - arcs[arc].first_source));
  }

  // The entries that `past` reads first: all of a short row.
  HOST_DEVICE void prefetch_search(Span row) const {
    for (int32_t quarter = 0; quarter < 4; ++quarter)
      prefetch(entries + row.begin + row.size() / 4 * quarter + row.size() / 8);
  }

  HOST_DEVICE Span past(Span row, int64_t before) const { return past_of(entries, row, before); }
};

}  // namespace dhgeep
