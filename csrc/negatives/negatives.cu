#include "common/launch.cuh"
#include "negatives/negatives.h"

namespace dhgeep {

template void for_each_on_gpu(const Negatives&, int64_t, const Launch&);

}  // namespace dhgeep
