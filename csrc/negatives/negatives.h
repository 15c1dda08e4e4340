// negatives: nodes of the true target's type, drawn from an alias table.
#pragma once

#include "common/random.h"
#include "index/index.h"

namespace dhgeep {

struct Negatives {
  static constexpr int kAttempts = 4;  // bounded, since a type may hold no other node

  const int64_t* type_starts;  // [types + 1]
  int64_t types;
  const float* keep;                 // [nodes]: the chance that a uniform draw stands
  const int32_t* alias;              // [nodes]: the node that replaces it otherwise
  const int32_t *sources, *targets;  // [batch]
  const int64_t* keys;               // [batch]
  int64_t negatives;
  const int64_t* seed;  // as for history
  int32_t* candidates;  // [batch, 1 + negatives]: the target, then its negatives or -1

  HOST_DEVICE void operator()(int64_t item) const {
    const int64_t* range = type_starts + type_of(targets[item], type_starts, types);
    Random random = Random::keyed(*seed, keys[item]);
    int32_t* out = candidates + item * (1 + negatives);
    out[0] = targets[item];
    for (int64_t k = 1; k <= negatives; ++k) {
      out[k] = -1;
      for (int attempt = 0; attempt < kAttempts && out[k] < 0 && range[0] < range[1]; ++attempt) {
        const auto column = static_cast<int32_t>(range[0] + random.below(static_cast<int32_t>(range[1] - range[0])));
        const int32_t other = alias[column];
        const int32_t node = random.unit() < keep[column] ? column : other;
        if (node != targets[item] && node != sources[item]) out[k] = node;
      }
    }
  }
};

}  // namespace dhgeep
