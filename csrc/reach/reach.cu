#include "common/launch.cuh"
#include "reach/reach.h"

namespace dhgeep {

template void for_each_on_gpu(const Reach&, int64_t, const Launch&);

}  // namespace dhgeep
