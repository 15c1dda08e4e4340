// history: the candidate set S(t) of a node. Walks leave it along each meta-path; the n whose first edge is
// the most recent are kept, and of each the z edges nearest the node. No step is taken only to be dropped.
#pragma once

#include "walk/draw.h"

namespace dhgeep {

constexpr int32_t kMaxWalks = 256;  // per node, over all meta-paths

struct History {
  Index index;
  const int64_t* type_starts;  // [types + 1]
  const int32_t* plan;         // [types, walks]: the route of each walk from a node of that type, or -1
  const int32_t* routes;       // [routes, 1 + edges]: a meta-path's number, then its arcs; -1 past its end
  int64_t types;
  int32_t walks, instances, edges;
  const int32_t* sources;        // [batch]
  const int64_t *before, *keys;  // [batch]; a key selects the random stream
  double unit;
  uint64_t seed;
  int32_t* nodes;   // [batch, instances, edges + 1], -1 where there is none
  float* ages;      // [batch, instances, edges]
  int32_t* chosen;  // [batch, instances]: the meta-path, or -1
  int32_t* slots;   // [batch, instances, edges]: positions in the index, or null
  int64_t batch, group;
};

// kCapacity bounds `walks` and `instances`. A GPU reserves the stack for all its threads, so a small one matters.
template <int32_t kCapacity>
struct HistoryGroup : History {
  // Item i is the `group` nodes from i * group on. Their walks advance together; the result is the same.
  HOST_DEVICE void operator()(int64_t item) const {
    const int64_t begin = item * group, end = lesser(batch, begin + group);
    fill(nodes, begin, end, instances * (edges + 1), -1);
    fill(ages, begin, end, instances * edges, 0.f);
    fill(chosen, begin, end, instances, -1);
    if (slots) fill(slots, begin, end, instances * edges, -1);

    for (int64_t query = begin; query < end; ++query)
      for_first_arcs(sources[query], [&](int32_t arc) { index.prefetch_row(arc, sources[query]); });
    for (int64_t query = begin; query < end; ++query)
      for_first_arcs(sources[query], [&](int32_t arc) { index.prefetch_search(index.row(arc, sources[query])); });
    Pool pool;
    pool.size = 0;
    for (int64_t query = begin; query < end; ++query) {
      if (pool.size + instances > kCapacity) finish(pool);
      start_latest(query, pool);
    }
    finish(pool);
  }

 private:
  struct Pool {
    Walker walkers[kCapacity];
    const int32_t* route[kCapacity];
    int64_t instance[kCapacity];
    int32_t size;
  };

  template <class T>
  HOST_DEVICE static void fill(T* array, int64_t begin, int64_t end, int64_t width, T value) {
    for (int64_t i = begin * width; i < end * width; ++i) array[i] = value;
  }

  HOST_DEVICE const int32_t* plan_for(int32_t source) const {
    return plan + type_of(source, type_starts, types) * walks;
  }

  // The arcs by which the node's first few walks leave; the later ones mostly repeat them.
  template <class Visit>
  HOST_DEVICE void for_first_arcs(int32_t source, const Visit& visit) const {
    const int32_t* planned = plan_for(source);
    for (int32_t walk = 0; walk < lesser(walks, 6) && planned[walk] >= 0; ++walk)
      visit(routes[planned[walk] * (edges + 1) + 1]);
  }

  // Draws the first edge of each of the node's walks, and puts the latest of them in the pool, latest first.
  HOST_DEVICE void start_latest(int64_t query, Pool& pool) const {
    const int32_t source = sources[query];
    const int32_t* planned = plan_for(source);
    Random random = Random::keyed(seed, keys[query]);
    int64_t time[kCapacity];
    int32_t slot[kCapacity], route[kCapacity], found = 0;

    // Meta-paths take turns in the plan but share few first arcs, so each row is searched once.
    constexpr int32_t kCached = 8;
    int32_t cached_arc[kCached];
    Span cached_past[kCached] = {};
    for (int32_t i = 0; i < kCached; ++i) cached_arc[i] = -1;

    for (int32_t walk = 0; walk < walks && planned[walk] >= 0; ++walk) {
      const int32_t arc = routes[planned[walk] * (edges + 1) + 1], line = arc & (kCached - 1);
      if (cached_arc[line] != arc) {
        cached_arc[line] = arc;
        cached_past[line] = index.past(index.row(arc, source), before[query]);
      }
      const Span past = cached_past[line];
      if (past.size() == 0) continue;
      slot[found] = past.begin + random.below(past.size());
      time[found] = index.entries[slot[found]].time;
      route[found++] = planned[walk];
    }

    // Counting vectorises, and so beats a sort at this size. Ties keep the plan's order.
    int32_t by_rank[kCapacity], rank[kCapacity];
    for (int32_t i = 0; i < found; ++i) rank[i] = 0;
    for (int32_t j = 0; j < found; ++j)
      for (int32_t i = 0; i < found; ++i) rank[i] += (time[j] > time[i]) | ((time[j] == time[i]) & (j < i));
    for (int32_t i = 0; i < found; ++i) by_rank[rank[i]] = i;

    for (int32_t place = 0; place < lesser(found, instances); ++place) {
      const int32_t i = by_rank[place], lane = pool.size++;
      const int64_t instance = query * instances + place;
      pool.walkers[lane] = {{random.next()}, before[query], {slot[i], slot[i] + 1}, slot[i]};
      pool.route[lane] = routes + route[i] * (edges + 1);
      pool.instance[lane] = instance;
      chosen[instance] = pool.route[lane][0];
      nodes[instance * (edges + 1)] = source;
    }
  }

  // Gives each listed walker an edge. Those that have none leave the list, whose new length is returned.
  HOST_DEVICE int32_t draw_edges(Walker* walkers, int32_t* alive, int32_t live) const {
    const auto list_unstuck = [&](int32_t* list) {
      int32_t size = 0;
      for (int32_t i = 0; i < live; ++i) {
        const int32_t lane = alive[i];
        list[size] = lane;
        size += !walkers[lane].stuck();
      }
      return size;
    };
    int32_t pending[kCapacity];
    for (int32_t count = list_unstuck(pending), again; count > 0; count = again) {
      for (int32_t i = 0; i < count; ++i) walkers[pending[i]].draw(index.entries);
      again = 0;
      for (int32_t i = 0; i < count; ++i) {
        const int32_t lane = pending[i];
        const bool refused = !walkers[lane].accepts(index.entries[walkers[lane].slot].time);
        pending[again] = lane;
        again += refused & !walkers[lane].stuck();
      }
    }
    return list_unstuck(alive);
  }

  // Takes the pool's walks to their ends, and empties it.
  HOST_DEVICE void finish(Pool& pool) const {
    int32_t alive[kCapacity], live = pool.size;
    for (int32_t lane = 0; lane < live; ++lane) alive[lane] = lane;
    for (int32_t hop = 0; hop < edges; ++hop) {
      if (hop > 0) {
        for (int32_t i = 0; i < live; ++i) {
          Walker& walker = pool.walkers[alive[i]];
          walker.open = index.row(pool.route[alive[i]][hop + 1], index.entries[walker.slot].neighbour);
        }
        live = draw_edges(pool.walkers, alive, live);
      }
      for (int32_t i = 0; i < live; ++i) {
        const int32_t lane = alive[i];
        Walker& walker = pool.walkers[lane];
        const Entry& entry = index.entries[walker.slot];
        const int64_t edge = pool.instance[lane] * edges + hop;
        nodes[edge + pool.instance[lane] + 1] = entry.neighbour;
        ages[edge] = age(entry.time, walker.before, unit);
        if (slots) slots[edge] = walker.slot;
        if (hop + 1 < edges) index.prefetch_row(pool.route[lane][hop + 2], entry.neighbour);
      }
    }
    pool.size = 0;
  }
};

}  // namespace dhgeep
