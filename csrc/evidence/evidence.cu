#include "common/launch.cuh"
#include "evidence/evidence.h"

namespace dhgeep {

template void for_each_on_gpu(const Evidence&, int64_t, const Launch&);
template void for_each_on_gpu(const Compress&, int64_t, const Launch&);

}  // namespace dhgeep
