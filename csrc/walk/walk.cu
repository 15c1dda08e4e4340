#include "common/launch.cuh"
#include "walk/walk.h"

namespace dhgeep {

template void for_each_on_gpu(const WalkGroup<1, true>&, int64_t, const Launch&);
template void for_each_on_gpu(const WalkGroup<1, false>&, int64_t, const Launch&);

}  // namespace dhgeep
