// history: the candidate set S(t) of a node. Walks leave it along each meta-path; the n whose first edge is
// the most recent are kept, and of each the z edges nearest the node. No step is taken only to be dropped.
#pragma once

#include "common/team.h"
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
  const int64_t* seed;  // in memory, so that a CUDA graph can be replayed with another
  int32_t* nodes;       // [batch, instances, edges + 1], -1 where there is none
  float* ages;          // [batch, instances, edges]
  int32_t* chosen;      // [batch, instances]: the meta-path, or -1
  int32_t* slots;       // [batch, instances, edges]: positions in the index, or null
  int64_t batch, group;
};

// kCapacity bounds `walks` and `instances`. With a small one, a GPU has shared memory for more warps.
template <int32_t kCapacity>
struct HistoryGroup : History, Team {
  static constexpr int kTeamsInBlock = 1;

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
    TEAM_SHARED Pool pool;
    int32_t size = 0;
    for (int64_t query = begin; query < end; ++query) {
      if (size + instances > kCapacity) finish(pool, size), size = 0;
      size += start_latest(query, pool, size);
    }
    finish(pool, size);
  }

 private:
  struct Pool {
    Walker walkers[kCapacity];
    const int32_t* route[kCapacity];
    int64_t instance[kCapacity];
  };

  // One node's walks, at their first edges.
  struct Starts {
    int64_t time[kCapacity];
    int32_t slot[kCapacity], route[kCapacity], rank[kCapacity], by_rank[kCapacity];
  };

  template <class T>
  HOST_DEVICE static void fill(T* array, int64_t begin, int64_t end, int64_t width, T value) {
    for (int64_t i = begin * width + member(); i < end * width; i += kMembers) array[i] = value;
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

  // Draws the first edge of each of the node's walks that has one. Returns how many those are.
  HOST_DEVICE int32_t draw_starts(int64_t query, Random random, Starts& starts) const {
    const int32_t source = sources[query];
    const int32_t* planned = plan_for(source);

    // Meta-paths take turns in the plan but share few first arcs, so each row is searched once.
    constexpr int32_t kCached = kMembers == 1 ? 8 : 1;
    int32_t cached_arc[kCached];
    Span cached_past[kCached] = {};
    for (int32_t i = 0; i < kCached; ++i) cached_arc[i] = -1;

    int32_t found = 0;
    in_step(walks, [&](int32_t walk, bool active) {
      Span past{0, 0};
      if (active && planned[walk] >= 0) {
        const int32_t arc = routes[planned[walk] * (edges + 1) + 1], line = arc & (kCached - 1);
        if (cached_arc[line] != arc) {
          cached_arc[line] = arc;
          cached_past[line] = index.past(index.row(arc, source), before[query]);
        }
        past = cached_past[line];
      }
      const int32_t i = place(past.size() > 0, found);
      if (past.size() == 0) return;
      starts.slot[i] = past.begin + random.after(i).below(past.size());
      starts.time[i] = index.entries[starts.slot[i]].time;
      starts.route[i] = planned[walk];
    });
    return found;
  }

  // Puts the node's latest walks in the pool from `first` on, latest first. Returns how many.
  HOST_DEVICE int32_t start_latest(int64_t query, Pool& pool, int32_t first) const {
    TEAM_SHARED Starts starts;
    const Random random = Random::keyed(*seed, keys[query]);
    const int32_t found = draw_starts(query, random, starts), kept = lesser(found, instances);

    // Counting vectorises, and so beats a sort at this size. Ties keep the plan's order.
    const int64_t* time = starts.time;
    share(found, [&](int32_t i) { starts.rank[i] = 0; });
    for (int32_t j = 0; j < found; ++j)
      for (int32_t i = member(); i < found; i += kMembers)
        starts.rank[i] += (time[j] > time[i]) | ((time[j] == time[i]) & (j < i));
    share(found, [&](int32_t i) { starts.by_rank[starts.rank[i]] = i; });

    share(kept, [&](int32_t rank) {
      const int32_t i = starts.by_rank[rank], slot = starts.slot[i], walk = first + rank;
      const int64_t instance = query * instances + rank;
      pool.walkers[walk] = {{random.after(found + rank).next()}, before[query], {slot, slot + 1}, slot};
      pool.route[walk] = routes + starts.route[i] * (edges + 1);
      pool.instance[walk] = instance;
      chosen[instance] = pool.route[walk][0];
      nodes[instance * (edges + 1)] = sources[query];
    });
    return kept;
  }

  // Copies the listed walks that are kept to a list, which may be the same. Returns its length.
  template <class Keeps>
  HOST_DEVICE static int32_t filter(const int32_t* from, int32_t count, int32_t* to, const Keeps& keeps) {
    int32_t size = 0;
    in_step(count, [&](int32_t i, bool active) {
      const int32_t walk = from[i];
      const bool kept = active && keeps(walk);
      sync();
      append(kept, walk, to, size);
    });
    return size;
  }

  // Gives each listed walker an edge. Those that have none leave the list, whose new length is returned.
  HOST_DEVICE int32_t draw_edges(Walker* walkers, int32_t* alive, int32_t live) const {
    TEAM_SHARED int32_t pending[kCapacity];
    const auto is_unstuck = [&](int32_t walk) { return !walkers[walk].stuck(); };
    for (int32_t count = filter(alive, live, pending, is_unstuck); count > 0;) {
      share(count, [&](int32_t i) { walkers[pending[i]].draw(index.entries); });
      count = filter(pending, count, pending, [&](int32_t walk) {
        const bool refused = !walkers[walk].accepts(index.entries[walkers[walk].slot].time);
        return refused & is_unstuck(walk);
      });
    }
    return filter(alive, live, alive, is_unstuck);
  }

  // Takes the pool's first `live` walks to their ends.
  HOST_DEVICE void finish(Pool& pool, int32_t live) const {
    TEAM_SHARED int32_t alive[kCapacity];
    share(live, [&](int32_t walk) { alive[walk] = walk; });
    for (int32_t hop = 0; hop < edges; ++hop) {
      if (hop > 0) {
        share(live, [&](int32_t i) {
          Walker& walker = pool.walkers[alive[i]];
          walker.open = index.row(pool.route[alive[i]][hop + 1], index.entries[walker.slot].neighbour);
        });
        live = draw_edges(pool.walkers, alive, live);
      }
      share(live, [&](int32_t i) {
        const int32_t walk = alive[i];
        const Walker& walker = pool.walkers[walk];
        const Entry& entry = index.entries[walker.slot];
        const int64_t edge = pool.instance[walk] * edges + hop;
        nodes[edge + pool.instance[walk] + 1] = entry.neighbour;
        ages[edge] = age(entry.time, walker.before, unit);
        if (slots) slots[edge] = walker.slot;
        if (hop + 1 < edges) index.prefetch_row(pool.route[walk][hop + 2], entry.neighbour);
      });
    }
  }
};

}  // namespace dhgeep
