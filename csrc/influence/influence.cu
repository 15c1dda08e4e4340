#include "common/launch.cuh"
#include "influence/influence.h"

namespace dhgeep {

template void for_each_on_gpu(const InfluenceClear&, int64_t, const Launch&);
template void for_each_on_gpu(const InfluenceForward&, int64_t, const Launch&);
template void for_each_on_gpu(const InfluenceScatter&, int64_t, const Launch&);

}  // namespace dhgeep
