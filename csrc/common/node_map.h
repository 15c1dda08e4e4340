// Containers on borrowed memory, which a team fills together.
#pragma once

#include "common/team.h"

namespace dhgeep {

// Hands out consecutive pieces of one buffer. With a null buffer it only measures.
struct Arena {
  int32_t* memory;
  int64_t used;

  template <class T>
  HOST_DEVICE T* take(int64_t count) {
    T* piece = memory ? reinterpret_cast<T*>(memory + used) : nullptr;
    used += (count * static_cast<int64_t>(sizeof(T)) + 63) / 64 * 16;
    return piece;
  }
};

// Numbers nodes in the order in which they come.
template <class Team>
class NodeMapOf {
 public:
  HOST_DEVICE NodeMapOf(Arena& arena, int64_t most) : cells_(arena.take<Cell>(int64_t{1} << bits_for(most))) {}

  // Clears only as many cells as `most` nodes need.
  HOST_DEVICE void reset(int64_t most) {
    bits_ = bits_for(most);
    size_ = 0;
    Cell* cells = cells_;
    Team::sync();
    Team::share(1 << bits_, [cells](int32_t i) { cells[i] = {-1, -1}; });
  }

  HOST_DEVICE int32_t size() const { return size_; }

  // -1 for a node that was not added.
  HOST_DEVICE int32_t find(int32_t node) const {
    uint32_t i = home(node);
    while ((cells_[i].node != node) & (cells_[i].node >= 0)) i = after(i);
    return cells_[i].number;
  }

  // Called by the whole team. A member that is not `active` adds nothing, and gets -1. Of members with the same node
  // the first adds it, so a warp gives the numbers that one thread would.
  HOST_DEVICE int32_t add(int32_t node, bool active = true) {
    const int first = Team::first_with(active ? node : -1);
    const bool adds = active & (first == Team::member());
    uint32_t i = home(node);
    int32_t held = adds ? Team::claim(cells_[i].node, node) : node;
    while ((held != node) & (held >= 0)) held = Team::claim(cells_[i = after(i)].node, node);
    const bool is_new = adds & (held < 0);
    Team::set_if(is_new, cells_[i].number, Team::place(is_new, size_));
    Team::sync();
    return Team::from(first, adds ? cells_[i].number : -1);
  }

 private:
  struct Cell {
    int32_t node, number;
  };

  // Small maps are kept sparse for speed, and large ones dense for memory. More nodes never get fewer cells.
  HOST_DEVICE static int bits_for(int64_t most) {
    const int64_t cells = most + most / 4 + lesser<int64_t>(most * 11 / 4, 1 << 20);
    int bits = 4;
    while (int64_t{1} << bits < cells && bits < 30) ++bits;
    return bits;
  }

  HOST_DEVICE uint32_t home(int32_t node) const { return static_cast<uint32_t>(node) * 2654435761u >> (32 - bits_); }
  HOST_DEVICE uint32_t after(uint32_t i) const { return (i + 1) & ((1u << bits_) - 1); }

  Cell* cells_;
  int bits_ = 0;
  int32_t size_ = 0;
};

using NodeMap = NodeMapOf<Team>;

// A key that rises with a weight >= 0, to four digits.
HOST_DEVICE int32_t rank_key(float weight) {
  int32_t bits;
  __builtin_memcpy(&bits, &weight, sizeof bits);
  return bits >> 10;
}

// Calls take(i, place) for the `wanted` highest of `count` keys, in their order; of equal ones, for the first.
// It bisects on the key, since counting suits both vector registers and a warp.
template <class Take>
HOST_DEVICE int32_t take_highest(const int32_t* keys, int32_t count, int32_t wanted, const Take& take) {
  if (wanted <= 0) return 0;
  int32_t low = 0, high = 1 << 21, from_low = count, from_high = 0;  // how many keys reach each
  while (from_low > wanted && high - low > 1) {
    const int32_t middle = (low + high) / 2;
    int32_t part = 0;
    Team::share(count, [&](int32_t i) { part += keys[i] >= middle; });
    const int32_t reaching = Team::total(part);
    (reaching >= wanted ? low : high) = middle;
    (reaching >= wanted ? from_low : from_high) = reaching;
  }
  int32_t taken = 0, borderline = 0;
  Team::in_step(count, [&](int32_t i, bool active) {
    const bool is_borderline = active & (keys[i] >= low) & (keys[i] < high);
    const bool fits = Team::place(is_borderline, borderline) < wanted - from_high;
    const bool kept = (active & (keys[i] >= high)) | (is_borderline & fits);
    const int32_t place = Team::place(kept, taken);
    if (kept) take(i, place);
  });
  return taken;
}

}  // namespace dhgeep
