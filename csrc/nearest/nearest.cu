#include "common/launch.cuh"
#include "nearest/nearest.h"

namespace dhgeep {

template void for_each_on_gpu(const Affinities&, int64_t, const Launch&);
template void for_each_on_gpu(const TopColumns<false>&, int64_t, const Launch&);
template void for_each_on_gpu(const TopColumns<true>&, int64_t, const Launch&);

}  // namespace dhgeep
