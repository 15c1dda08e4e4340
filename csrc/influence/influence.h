// influence: both terms of equation 9, forward and backward, without a [batch, n, z, dim] tensor.
//
//   base[b, k]    = -|u[source b] - u[candidate b, k]|^2
//   excitation[b] = sum over history edges (i, j) of omega * theta * exp(-delta[i] * age) * -|u[i] - u[j]|^2
//
// Node numbers are rows of the block. One outside it, such as -1, is padding and gets no gradient.
#pragma once

#include "common/team.h"

namespace dhgeep {

struct Influence {
  int64_t rows, dim, batch, width, instances, edges, metapaths;
  const float* block;         // [rows, dim]
  const float* delta;         // [rows]
  const float* omega;         // [metapaths]
  const float* theta;         // [edges]
  const int32_t* sources;     // [batch]
  const int32_t* candidates;  // [batch, width]
  const int32_t* nodes;       // [batch, instances, edges + 1]
  const float* ages;          // [batch, instances, edges]
  const int32_t* chosen;      // [batch, instances]
  float* saved;               // [batch, instances, edges, 2]: decay and distance, from forward to backward
  int64_t parts;              // items that share an example, so that a small batch fills a GPU

  // Calls visit with those of `count` rows for each example that are the item's.
  template <class Visit>
  HOST_DEVICE void for_own(int64_t item, int64_t count, const Visit& visit) const {
    const int64_t step = Team::kMembers == 1 ? 1 : parts, example = item / step;
    for (int64_t i = example * count + item % step; i < (example + 1) * count; i += step) visit(i);
  }

  HOST_DEVICE bool is_row(int32_t node) const { return node >= 0 && node < rows; }
  HOST_DEVICE const float* row(int32_t node) const { return block + node * dim; }
  HOST_DEVICE const int32_t* walk(int64_t instance) const { return nodes + instance * (edges + 1); }

  HOST_DEVICE void prefetch_node(int32_t node) const {
    if (is_row(node)) prefetch_row(row(node), dim);
  }

  HOST_DEVICE int64_t hops(int64_t instance) const {
    if (chosen[instance] < 0 || chosen[instance] >= metapaths || !is_row(walk(instance)[0])) return 0;
    int64_t hop = 0;
    while (hop < edges && is_row(walk(instance)[hop + 1])) ++hop;
    return hop;
  }
};

struct InfluenceForward : Influence, Team {
  float* base;        // [batch, width]
  float* excitation;  // [batch], zeroed

  template <int kPack = 1>
  HOST_DEVICE void operator()(int64_t item, Packs<kPack> packs = {}) const {
    const int64_t example = item / parts;
    for_own(item, width, [&](int64_t pair) {
      if (example + 1 < batch) prefetch_node(candidates[pair + width]);
      const bool real = is_row(sources[example]) && is_row(candidates[pair]);
      const float distance = real ? squared_distance(packs, row(sources[example]), row(candidates[pair]), dim) : 0.f;
      if (leads()) base[pair] = -distance;
    });
    float sum = 0;
    for_own(item, instances, [&](int64_t instance) {
      const int32_t* node = walk(instance);
      const bool is_last = instance + 1 == batch * instances;
      for (int64_t hop = 0, count = hops(instance); hop < count; ++hop) {
        if (!is_last) prefetch_node(walk(instance + 1)[hop + 1]);
        const int64_t edge = instance * edges + hop;
        const float distance = squared_distance(packs, row(node[hop]), row(node[hop + 1]), dim);
        const float decay = fade(delta[node[hop]] * ages[edge]);
        sum -= omega[chosen[instance]] * theta[hop] * decay * distance;
        if (leads()) saved[2 * edge] = decay, saved[2 * edge + 1] = distance;
      }
    });
    if (leads()) add(excitation[example], sum);
  }
};

// The block's gradient is a sum of springs: each adds stiffness * (u[a] - u[b]) to row a, and the opposite
// to row b.
struct Spring {
  int32_t a, b;
  float stiffness;
  float delta_grad;  // for row a
};

struct InfluenceBackward : Influence {
  const float* base_grad;        // [batch, width]
  const float* excitation_grad;  // [batch]
  float* attention_grad;         // [batch, metapaths + edges], zeroed: omega's and theta's shares

  HOST_DEVICE int64_t max_springs() const { return width + instances * edges; }

  // Calls emit(Spring) for each spring of the item. Only a caller that `records` writes attention_grad.
  template <class Emit>
  HOST_DEVICE void springs(int64_t item, bool records, const Emit& emit) const {
    const int64_t example = item / parts;
    for_own(item, width, [&](int64_t pair) {
      if (is_row(sources[example]) && is_row(candidates[pair]))
        emit(Spring{sources[example], candidates[pair], -2 * base_grad[pair], 0.f});
    });

    float* attention = attention_grad + example * (metapaths + edges);
    for_own(item, instances, [&](int64_t instance) {
      const int32_t* node = walk(instance);
      for (int64_t hop = 0, count = hops(instance); hop < count; ++hop) {
        const int64_t edge = instance * edges + hop;
        const float decayed = excitation_grad[example] * saved[2 * edge], distance = saved[2 * edge + 1];
        const float weight = omega[chosen[instance]] * theta[hop] * decayed;
        emit(Spring{node[hop], node[hop + 1], -2 * weight, weight * distance * ages[edge]});
        if (!records) continue;
        Team::add(attention[chosen[instance]], -theta[hop] * decayed * distance);
        Team::add(attention[metapaths + hop], -omega[chosen[instance]] * decayed * distance);
      }
    });
  }
};

// The GPU adds the springs with atomics; the CPU sorts them by row, to sum in a fixed order.
struct InfluenceScatter : InfluenceBackward, Team {
  float* block_grad;  // [rows, dim]
  float* delta_grad;  // [rows]

  HOST_DEVICE void operator()(int64_t item) const {
    springs(item, leads(), [this](const Spring& spring) {
      for (int64_t c = member(); c < dim; c += kMembers) {
        const float force = spring.stiffness * (row(spring.a)[c] - row(spring.b)[c]);
        add(block_grad[spring.a * dim + c], force);
        add(block_grad[spring.b * dim + c], -force);
      }
      if (leads()) add(delta_grad[spring.a], spring.delta_grad);
    });
  }
};

// Zeroes a row of the gradients, for the scatter.
struct InfluenceClear : InfluenceScatter {
  HOST_DEVICE void operator()(int64_t row) const {
    for (int64_t c = member(); c < dim; c += kMembers) block_grad[row * dim + c] = 0;
    if (leads()) delta_grad[row] = 0;
  }
};

}  // namespace dhgeep
