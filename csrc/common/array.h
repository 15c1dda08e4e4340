// Checked views of torch tensors. They come through DLPack, so the extension does not link libtorch.
#pragma once

#include <dlpack/dlpack.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "common/launch.h"

namespace dhgeep {

namespace py = pybind11;

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

// For small tables that steer a kernel. On a GPU the host would have to wait for them, so they are trusted there.
template <class Holds>
void require_each(const Launch& launch, int64_t count, const char* message, const Holds& holds) {
  for (int64_t i = 0; i < count && !launch.on_gpu(); ++i) require(holds(i), message);
}

constexpr int64_t kAny = -1;

// Valid while the caller keeps the tensor.
template <class T>
class Array {
 public:
  Array() = default;

  explicit Array(const DLTensor& tensor)
      : data_(reinterpret_cast<T*>(static_cast<char*>(tensor.data) + tensor.byte_offset)),
        shape_(tensor.shape, tensor.shape + tensor.ndim),
        gpu_(tensor.device.device_type == kDLCUDA ? tensor.device.device_id : -1) {
    require(tensor.device.device_type == kDLCPU || gpu_ >= 0, "tensors must be on the CPU or CUDA");
    const auto kind = std::is_floating_point_v<T> ? kDLFloat : kDLInt;
    if (tensor.dtype.code != kind || tensor.dtype.bits != 8 * sizeof(T)) {
      const std::string name = std::is_floating_point_v<T> ? "float" : "int";
      throw py::type_error("expected a tensor of " + name + std::to_string(8 * sizeof(T)));
    }
    bool contiguous = true;
    for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
      contiguous &= !tensor.strides || shape_[axis] == 1 || tensor.strides[axis] == size_;
      size_ *= shape_[axis];
    }
    require(contiguous || size_ == 0, "tensors must be contiguous");
  }

  int64_t size() const { return size_; }
  int64_t extent(size_t axis) const {
    require(axis < shape_.size(), "a tensor has too few axes");
    return shape_[axis];
  }

  // The only way to the elements: with the shape and the device that the op relies on.
  T* view(const char* name, const Launch& launch, std::initializer_list<int64_t> shape) const {
    const auto fits = [](int64_t wanted, int64_t found) { return wanted == kAny || wanted == found; };
    if (!std::equal(shape.begin(), shape.end(), shape_.begin(), shape_.end(), fits))
      throw std::invalid_argument(std::string(name) + ": expected shape " + text(shape) + ", got " + text(shape_));
    return flat(name, launch);
  }

  T* flat(const char* name, const Launch& launch) const {
    if (gpu_ != launch.gpu) throw std::invalid_argument(std::string(name) + " is on another device");
    return data_;
  }

 private:
  static std::string text(const std::vector<int64_t>& shape) {
    std::string inner;
    for (const int64_t n : shape) inner += (inner.empty() ? "" : ", ") + (n == kAny ? "*" : std::to_string(n));
    return "[" + inner + "]";
  }

  T* data_ = nullptr;
  std::vector<int64_t> shape_;
  int64_t size_ = 1;
  int gpu_ = -1;
};

using Floats = Array<float>;
using Ints = Array<int32_t>;
using Longs = Array<int64_t>;

template <class T>
T* view_if_given(const std::optional<Array<T>>& array, const char* name, const Launch& launch,
                 std::initializer_list<int64_t> shape) {
  return array ? array->view(name, launch, shape) : nullptr;
}

// Registers an op, which runs without the GIL.
template <class Function>
void define(py::module_& module, const char* name, Function function) {
  module.def(name, function, py::call_guard<py::gil_scoped_release>());
}

inline py::handle to_dlpack;  // torch's exporter, set when the module loads

}  // namespace dhgeep

template <class T>
struct pybind11::detail::type_caster<dhgeep::Array<T>> {
  PYBIND11_TYPE_CASTER(dhgeep::Array<T>, const_name("torch.Tensor"));

  bool load(handle tensor, bool) {
    const capsule exported = dhgeep::to_dlpack(tensor);
    value = dhgeep::Array<T>(exported.get_pointer<DLManagedTensor>()->dl_tensor);
    return true;
  }
};
