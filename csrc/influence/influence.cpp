#include "influence/influence.h"

#include <memory>
#include <numeric>

#include "common/array.h"

namespace dhgeep {
namespace {

constexpr int64_t kBusyWarps = 1 << 15;  // a few times what the largest GPUs hold

using Inputs = std::tuple<Floats, Floats, Floats, Floats, Ints, Ints, Ints, Floats, Ints, Floats>;

Influence view(const Launch& launch, const Inputs& inputs) {
  const auto& [block, delta, omega, theta, sources, candidates, nodes, ages, chosen, saved] = inputs;
  const int64_t rows = block.extent(0), dim = block.extent(1), batch = sources.size();
  const int64_t width = candidates.extent(1), instances = chosen.extent(1), edges = theta.size();
  return {rows,
          dim,
          batch,
          width,
          instances,
          edges,
          omega.size(),
          block.view("block", launch, {rows, dim}),
          delta.view("delta", launch, {rows}),
          omega.view("omega", launch, {kAny}),
          theta.view("theta", launch, {edges}),
          sources.view("sources", launch, {batch}),
          candidates.view("candidates", launch, {batch, width}),
          nodes.view("nodes", launch, {batch, instances, edges + 1}),
          ages.view("ages", launch, {batch, instances, edges}),
          chosen.view("chosen", launch, {batch, instances}),
          saved.view("saved", launch, {batch, instances, edges, 2}),
          launch.in_warps() ? std::min(1 + kBusyWarps / (batch + 1), std::max(width, instances)) : 1};
}

void forward(const Launch& launch, const Inputs& inputs, Floats base, Floats excitation) {
  const Influence in = view(launch, inputs);
  const InfluenceForward item{
      in, {}, base.view("base", launch, {in.batch, in.width}), excitation.view("excitation", launch, {in.batch})};
  for_each(item, in.batch * in.parts, 32, launch);
}

// One end of a spring, filed under the row at its other end.
struct Pull {
  int32_t toward;
  float stiffness;
};

constexpr int32_t kLookahead = 8;

// The springs of a share of the batch, by row.
struct Share {
  std::vector<int32_t> starts;
  std::unique_ptr<Pull[]> pulls;
  std::vector<float> delta_grad;

  void collect(const InfluenceBackward& in, int64_t begin, int64_t end) {
    const std::unique_ptr<Spring[]> springs(new Spring[(end - begin) * in.max_springs()]);
    int64_t count = 0;
    starts.assign(in.rows + 2, 0);
    delta_grad.assign(in.rows, 0.f);
    for (int64_t item = begin; item < end; ++item)
      in.springs(item, true, [&](const Spring& spring) {
        springs[count++] = spring;
        ++starts[spring.a + 2], ++starts[spring.b + 2];
        delta_grad[spring.a] += spring.delta_grad;
      });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    pulls.reset(new Pull[2 * count + kLookahead]);
    std::fill_n(&pulls[2 * count], kLookahead, Pull{});
    for (int64_t i = 0; i < count; ++i) {
      const Spring& spring = springs[i];
      pulls[starts[spring.a + 1]++] = {spring.b, spring.stiffness};
      pulls[starts[spring.b + 1]++] = {spring.a, spring.stiffness};
    }
  }
};

struct SumPulls {
  const InfluenceScatter& in;
  const std::vector<Share>& shares;

  template <int kPack>
  void operator()(int64_t row, Packs<kPack>) const {
    in.delta_grad[row] = 0;
    for (const Share& share : shares) in.delta_grad[row] += share.delta_grad[row];
    if (in.dim < kPack) {
      for (int64_t c = 0; c < in.dim; ++c) sum<1, 1>(row, c);
      return;
    }
    for (int64_t c = 0; c < in.dim;) {
      const int64_t packs = (in.dim - c + kPack - 1) / kPack;
      c += packs > 7   ? sum<kPack, 8>(row, c)
           : packs > 4 ? sum<kPack, 7>(row, c)
           : packs > 2 ? sum<kPack, 4>(row, c)
                       : sum<kPack, 2>(row, c);
    }
  }

  // Sums kCount packs of columns in registers, and returns how many columns that was.
  template <int kPack, int kCount>
  int64_t sum(int64_t row, int64_t first) const {
    using Own = Packs<kPack>;
    int64_t column[kCount];
    typename Own::Pack own[kCount], grad[kCount] = {};
    for (int k = 0; k < kCount; ++k) {
      column[k] = lesser(first + k * kPack, in.dim - kPack);
      own[k] = Own::at(in.row(row) + column[k]);
    }
    for (const Share& share : shares)
      for (int32_t i = share.starts[row]; i < share.starts[row + 1]; ++i) {
        prefetch_row(in.row(share.pulls[i + kLookahead].toward) + first, kCount * kPack);
        const Pull pull = share.pulls[i];
#pragma GCC unroll 8
        for (int k = 0; k < kCount; ++k)
          grad[k] += pull.stiffness * (own[k] - Own::at(in.row(pull.toward) + column[k]));
      }
    for (int k = 0; k < kCount; ++k) Own::at(in.block_grad + row * in.dim + column[k]) = grad[k];
    return kCount * kPack;
  }
};

void backward(const Launch& launch, const Inputs& inputs, Floats base_grad, Floats excitation_grad,
              Floats attention_grad, Floats block_grad, Floats delta_grad) {
  const Influence in = view(launch, inputs);
  const InfluenceScatter item{{in, base_grad.view("base_grad", launch, {in.batch, in.width}),
                               excitation_grad.view("excitation_grad", launch, {in.batch}),
                               attention_grad.view("attention_grad", launch, {in.batch, in.metapaths + in.edges})},
                              {},
                              block_grad.view("block_grad", launch, {in.rows, in.dim}),
                              delta_grad.view("delta_grad", launch, {in.rows})};
  if (launch.in_warps()) {
    for_each_on_gpu(InfluenceClear{item}, in.rows, launch);
    return for_each_on_gpu(item, in.batch * in.parts, launch);
  }
  require(in.batch * item.max_springs() < INT32_MAX / 2, "the batch is too large");
  const int64_t grain = std::max<int64_t>(64, (in.batch + launch.threads - 1) / launch.threads);
  std::vector<Share> shares((in.batch + grain - 1) / grain);
  for_pieces(in.batch, grain, launch,
             [&](int64_t begin, int64_t end) { shares[begin / grain].collect(item, begin, end); });
  for_pieces(in.rows, 256, launch, [&](int64_t begin, int64_t end) { for_range(SumPulls{item, shares}, begin, end); });
}

}  // namespace

void bind_influence(py::module_& module) {
  define(module, "influence_forward", forward);
  define(module, "influence_backward", backward);
}

}  // namespace dhgeep
