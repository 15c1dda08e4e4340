// reach: the mass of the past paths from a source to each candidate, per meta-path and time scale.
//
// A path's mass is the product of its ties' weights: kScales plain, and kScales as shares of each row's total,
// which makes them the chances of a walk. No path passes through the source again.
//
// Sums are exact up to two bounds, which cap the cost of a query whatever the hubs: a hop starts from the
// `frontier` likeliest nodes, and follows at most `budget` ties, the strongest of each.
#pragma once

#include "reach/node_map.h"
#include "reach/ties.h"

namespace dhgeep {

constexpr int kChannels = 2 * kScales;
constexpr int kMaxDepth = 40;
constexpr int kMaxPaths = 64;

// The meta-paths as a tree, depth first, so that a shared beginning is walked once.
struct Branch {
  int32_t depth;  // 1 at the source
  int32_t arc;
  int32_t path;  // the meta-path that ends here, or -1
};

struct Mass {
  float channel[kChannels];

  // What decides which nodes are kept: the walk's chance, plain and leaning to recent events.
  HOST_DEVICE float promise() const { return channel[kScales] + channel[kScales + 1] + channel[kScales + 2]; }
};

struct Reached {
  int32_t* nodes;
  Mass* mass;
  int32_t size;

  HOST_DEVICE static Reached on(Arena& arena, int64_t most) {
    return {arena.take<int32_t>(most + 1), arena.take<Mass>(most + 1), 0};
  }
};

struct ReachLimits {
  int32_t budget, frontier, depth, paths, pool;
};

// One worker's memory.
struct ReachScratch {
  NodeMap map;
  Reached frontiers[kMaxDepth + 1], ends[kMaxPaths], passing;
  uint64_t* keys;
  int32_t *known, *numbers;
  float* promise;

  HOST_DEVICE static int64_t most(const ReachLimits& limits) {
    return int64_t{limits.budget} * limits.paths + limits.pool + 1;
  }

  HOST_DEVICE ReachScratch(Arena& arena, const ReachLimits& limits) : map(arena, most(limits)) {
    for (int32_t depth = 0; depth <= limits.depth; ++depth) frontiers[depth] = Reached::on(arena, limits.frontier);
    for (int32_t path = 0; path < limits.paths; ++path) ends[path] = Reached::on(arena, limits.budget);
    passing = Reached::on(arena, limits.budget);
    keys = arena.take<uint64_t>(most(limits));
    known = arena.take<int32_t>(most(limits));
    numbers = arena.take<int32_t>(most(limits));
    promise = arena.take<float>(most(limits));
  }
};

struct Reach {
  Index index;
  Ties ties;
  const Branch* trie;
  int64_t branches;
  ReachLimits limits;
  int32_t repeats;  // places in the pool for what meta-path 0 reaches; the others are kept for new partners
  int64_t batch, given_width, workers, scratch_size;
  const int32_t* sources;  // [batch]
  const int32_t* given;    // [batch, given_width]: candidates whether reached or not, or -1
  int32_t* scratch;        // [workers, scratch_size]
  int32_t* candidates;     // [batch, pool]: the given in their places, then the likeliest others; -1 pads
  Mass* mass;              // [batch, pool, paths]

  // Item i is a worker, which takes every `workers`-th source from the i-th on.
  HOST_DEVICE void operator()(int64_t worker) const {
    Arena arena{scratch + worker * scratch_size, 0};
    ReachScratch own(arena, limits);
    for (int64_t query = worker; query < batch; query += workers) {
      spread(sources[query], own);
      choose(query, own);
    }
  }

 private:
  HOST_DEVICE void spread(int32_t source, ReachScratch& own) const {
    Reached& start = own.frontiers[0];
    start.size = 1;
    start.nodes[0] = source;
    for (float& channel : start.mass[0].channel) channel = 1;
    for (int32_t path = 0; path < limits.paths; ++path) own.ends[path].size = 0;
    for (int64_t b = 0; b < branches; ++b) {
      const Branch branch = trie[b];
      Reached& reached = branch.path >= 0 ? own.ends[branch.path] : own.passing;
      hop(own.frontiers[branch.depth - 1], index.arcs[branch.arc], source, own, reached);
      if (b + 1 < branches && trie[b + 1].depth > branch.depth) prune(reached, own.keys, own.frontiers[branch.depth]);
    }
  }

  HOST_DEVICE void hop(const Reached& from, const Arc& arc, int32_t source, ReachScratch& own, Reached& to) const {
    const int64_t shift = arc.first_row - arc.first_source;
    int32_t* followed = own.numbers;
    int64_t wanted = 0;
    for (int32_t i = 0; i < from.size; ++i) {
      followed[i] = arc.leaves(from.nodes[i]) ? ties.sizes[shift + from.nodes[i]] : 0;
      wanted += followed[i];
      if (followed[i] == 0) continue;
      const int64_t first = index.row_starts[shift + from.nodes[i]];
      prefetch(ties.neighbours + first), prefetch(ties.weights + first * kScales);
      prefetch(ties.totals + (shift + from.nodes[i]) * kScales);
    }
    if (wanted > limits.budget) share_budget(followed, from.size);

    own.map.reset(lesser<int64_t>(wanted, limits.budget) + 1);
    own.map.add(source);  // takes number 0, whose mass is dropped below
    for (int64_t i = 0; i <= lesser<int64_t>(wanted, limits.budget); ++i) to.mass[i] = Mass{};
    for (int32_t i = 0; i < from.size; ++i) {
      if (followed[i] == 0) continue;
      const int64_t row = shift + from.nodes[i], first = index.row_starts[row];
      Mass out = from.mass[i];
      for (int s = 0; s < kScales; ++s) out.channel[kScales + s] /= ties.totals[row * kScales + s];
      for (int64_t tie = first; tie < first + followed[i]; ++tie) {
        const int32_t number = own.map.add(ties.neighbours[tie]);
        to.nodes[number] = ties.neighbours[tie];
        Mass sum = to.mass[number];
        for (int c = 0; c < kChannels; ++c)
          sum.channel[c] += out.channel[c] * ties.weights[tie * kScales + c % kScales];
        to.mass[number] = sum;
      }
    }
    to.size = own.map.size() - 1;
    to.nodes[0] = to.nodes[to.size];
    to.mass[0] = to.mass[to.size];
  }

  // Cuts the longest rows to one length, the greatest that the budget allows.
  HOST_DEVICE void share_budget(int32_t* followed, int32_t rows) const {
    int32_t fits = 0;
    for (int32_t too_long = limits.budget + 1; too_long - fits > 1;) {
      const int32_t length = (fits + too_long) / 2;
      int32_t total = 0;
      for (int32_t i = 0; i < rows; ++i) total += lesser(followed[i], length);
      (total <= limits.budget ? fits : too_long) = length;
    }
    for (int32_t i = 0; i < rows; ++i) followed[i] = lesser(followed[i], fits);
  }

  HOST_DEVICE void prune(const Reached& reached, uint64_t* keys, Reached& frontier) const {
    for (int32_t i = 0; i < reached.size; ++i) keys[i] = rank_key(reached.mass[i].promise(), i);
    frontier.size = lesser(reached.size, limits.frontier);
    select_highest(keys, reached.size, frontier.size);
    for (int32_t i = 0; i < frontier.size; ++i) {
      frontier.nodes[i] = reached.nodes[number_in(keys[i])];
      frontier.mass[i] = reached.mass[number_in(keys[i])];
    }
  }

  HOST_DEVICE void choose(int64_t query, ReachScratch& own) const {
    int32_t* pool = candidates + query * limits.pool;
    int64_t ends = 0;
    for (int32_t path = 0; path < limits.paths; ++path) ends += own.ends[path].size;
    for (int64_t i = 0; i <= ends + given_width; ++i) own.promise[i] = 0;

    // Numbered in turn: the source, the given, what meta-path 0 reaches, and the rest.
    own.map.reset(ends + given_width + 1);
    own.map.add(sources[query]);
    for (int64_t g = 0; g < given_width; ++g) {
      const int32_t node = given[query * given_width + g], count = own.map.size();
      pool[g] = node >= 0 && own.map.add(node) == count ? node : -1;
    }
    const int32_t first_repeat = own.map.size();
    int32_t first_new = first_repeat;
    int32_t* number = own.numbers;
    for (int32_t path = 0; path < limits.paths; ++path) {
      const Reached& end = own.ends[path];
      for (int32_t i = 0; i < end.size; ++i, ++number) {
        *number = own.map.add(end.nodes[i]);
        own.known[*number] = end.nodes[i];
        own.promise[*number] += end.mass[i].promise();
      }
      if (path == 0) first_new = own.map.size();
    }

    int32_t size = static_cast<int32_t>(given_width);
    const int32_t room = limits.pool - size, newcomers = own.map.size() - first_new;
    size +=
        take_best(own, first_repeat, first_new, room - lesser(newcomers, room - lesser(room, repeats)), pool + size);
    size += take_best(own, first_new, own.map.size(), limits.pool - size, pool + size);
    for (int32_t i = size; i < limits.pool; ++i) pool[i] = -1;

    int32_t* place = own.known;  // no longer needed as such
    for (int32_t i = 0; i < own.map.size(); ++i) place[i] = -1;
    for (int32_t i = 0; i < size; ++i)
      if (pool[i] >= 0) place[own.map.find(pool[i])] = i;
    Mass* out = mass + query * limits.pool * limits.paths;
    for (int64_t i = 0; i < int64_t{limits.pool} * limits.paths; ++i) out[i] = Mass{};
    number = own.numbers;
    for (int32_t path = 0; path < limits.paths; ++path)
      for (int32_t i = 0; i < own.ends[path].size; ++i, ++number) {
        Mass* to = place[*number] >= 0 ? out + place[*number] * limits.paths + path : own.passing.mass;
        *to = own.ends[path].mass[i];
      }
  }

  HOST_DEVICE static int32_t take_best(ReachScratch& own, int32_t begin, int32_t end, int32_t most, int32_t* out) {
    const int32_t taken = lesser(end - begin, most);
    for (int32_t i = begin; i < end; ++i) own.keys[i - begin] = rank_key(own.promise[i], i);
    select_highest(own.keys, end - begin, taken);
    for (int32_t i = 0; i < taken; ++i) out[i] = own.known[number_in(own.keys[i])];
    return taken;
  }
};

}  // namespace dhgeep
