#include <pthread.h>

#include "common/array.h"

namespace dhgeep {

void bind_count(py::module_&);
void bind_evidence(py::module_&);
void bind_history(py::module_&);
void bind_index(py::module_&);
void bind_influence(py::module_&);
void bind_nearest(py::module_&);
void bind_negatives(py::module_&);
void bind_rows(py::module_&);
void bind_timeline(py::module_&);
void bind_values(py::module_&);
void bind_walk(py::module_&);

PYBIND11_MODULE(_C, module) {
  to_dlpack = py::object(py::module_::import("torch.utils.dlpack").attr("to_dlpack")).release();
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
#ifdef DHGEEP_CUDA
  module.attr("CUDA_VERSION") = DHGEEP_CUDA;
#else
  module.attr("CUDA_VERSION") = py::none();
#endif
#ifdef _OPENMP
  module.attr("THREADED") = true;
#else
  module.attr("THREADED") = false;
#endif
  constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
  module.attr("INSTRUCTION_SET") = kNames[instruction_set()];
  if (instruction_set() > widest_supported())
    throw py::import_error(
        "this processor lacks the instruction set that DHGEEP_ISA forced: reinstall dhgeep without it");
  py::class_<Launch>(module, "Launch").def(py::init([](int threads, int gpu, uintptr_t stream) {
    require(threads >= 1, "an op needs a thread");
    return Launch{threads, gpu, stream};
  }));
  bind_index(module);
  bind_timeline(module);
  bind_count(module);
  bind_evidence(module);
  bind_history(module);
  bind_influence(module);
  bind_nearest(module);
  bind_negatives(module);
  bind_rows(module);
  bind_values(module);
  bind_walk(module);
}

}  // namespace dhgeep
