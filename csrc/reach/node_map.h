// Containers on borrowed memory, which work on the GPU too.
#pragma once

#include <cstring>

#include "common/portable.h"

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
class NodeMap {
 public:
  HOST_DEVICE NodeMap(Arena& arena, int64_t most) : cells_(arena.take<Cell>(int64_t{1} << bits_for(most))) {}

  // Clears only as many cells as `most` nodes need.
  HOST_DEVICE void reset(int64_t most) {
    bits_ = bits_for(most);
    size_ = 0;
    for (int64_t i = 0; i < int64_t{1} << bits_; ++i) cells_[i] = {-1, -1};
  }

  HOST_DEVICE int32_t size() const { return size_; }

  // -1 for a node that was not added.
  HOST_DEVICE int32_t find(int32_t node) const { return cell(node).number; }

  HOST_DEVICE int32_t add(int32_t node) {
    Cell& found = cell(node);
    const bool is_new = found.number < 0;
    found = {node, is_new ? size_ : found.number};
    size_ += is_new;
    return found.number;
  }

 private:
  struct Cell {
    int32_t node, number;
  };

  HOST_DEVICE static int bits_for(int64_t most) {
    int bits = 4;
    while (int64_t{1} << bits < 4 * most) ++bits;
    return bits;
  }

  HOST_DEVICE Cell& cell(int32_t node) const {
    uint32_t i = static_cast<uint32_t>(node) * 2654435761u >> (32 - bits_);
    while ((cells_[i].node != node) & (cells_[i].number >= 0)) i = (i + 1) & ((1u << bits_) - 1);
    return cells_[i];
  }

  Cell* cells_;
  int bits_ = 0;
  int32_t size_ = 0;
};

// A key that sorts by a weight >= 0, and among equal weights puts the lower number first.
HOST_DEVICE uint64_t rank_key(float weight, int32_t number) {
  uint32_t bits;
  memcpy(&bits, &weight, sizeof bits);
  return static_cast<uint64_t>(bits) << 32 | static_cast<uint32_t>(INT32_MAX - number);
}

HOST_DEVICE int32_t number_in(uint64_t key) { return INT32_MAX - static_cast<int32_t>(key & 0xffffffffu); }

// Moves the `wanted` highest of `count` distinct keys to the front: quickselect, partitioning without branches.
HOST_DEVICE void select_highest(uint64_t* keys, int32_t count, int32_t wanted) {
  for (int32_t begin = 0, end = count; begin < wanted && wanted < end;) {
    const int32_t middle = begin + (end - begin) / 2;
    const uint64_t pivot = keys[middle];
    keys[middle] = keys[end - 1];
    int32_t higher = begin;
    for (int32_t i = begin; i < end - 1; ++i) {
      const uint64_t key = keys[i];
      keys[i] = keys[higher];
      keys[higher] = key;
      higher += key > pivot;
    }
    keys[end - 1] = keys[higher];
    keys[higher] = pivot;
    if (higher < wanted) {
      begin = higher + 1;
    } else {
      end = higher;
    }
  }
}

}  // namespace dhgeep
