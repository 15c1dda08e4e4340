#include "common/launch.cuh"
#include "timeline/timeline.h"

namespace dhgeep {

template void for_each_on_gpu(const Window&, int64_t, const Launch&);
template void for_each_on_gpu(const LastSlot&, int64_t, const Launch&);
template void for_each_on_gpu(const Latest&, int64_t, const Launch&);
template void for_each_on_gpu(const Tally&, int64_t, const Launch&);

}  // namespace dhgeep
