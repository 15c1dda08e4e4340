#include "common/launch.cuh"
#include "influence/influence.h"

namespace dhgeep {

__device__ void InfluenceScatter::operator()(int64_t item) const {
  springs(item, leads(), [this](const Spring& spring) {
    for (int64_t c = member(); c < dim; c += kMembers) {
      const float force = spring.stiffness * (row(spring.a)[c] - row(spring.b)[c]);
      atomicAdd(block_grad + spring.a * dim + c, force);
      atomicAdd(block_grad + spring.b * dim + c, -force);
    }
    if (leads()) atomicAdd(delta_grad + spring.a, spring.delta_grad);
  });
}

template void for_each_on_gpu(const InfluenceForward&, int64_t, const Launch&);
template void for_each_on_gpu(const InfluenceScatter&, int64_t, const Launch&);

}  // namespace dhgeep
