"""GPUs on a machine that has none: tensors stay on the CPU, but are marked and held to CUDA's rules of placement."""

from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import safetensors.torch
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from dhgeep import _C
from dhgeep._runtime.devices import batch_scale
from dhgeep.ops import placement

INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
MAY_MIX = {"copy_", "to", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}
READS_BACK = {"item", "tolist", "nonzero", "unique", "bincount", "__bool__", "__int__", "__float__", "__index__"}


def gpu_of(value):
    """Its number, or None on the CPU."""
    if isinstance(value, Tensor):
        value = None if value.is_sparse else value.untyped_storage()
    return getattr(value, "gpu", None)


def leaves(value):
    return [leaf for own in value for leaf in leaves(own)] if isinstance(value, tuple | list) else [value]


def tensors_in(*values):
    return [leaf for leaf in leaves(values) if isinstance(leaf, Tensor)]


def as_keywords(*arguments, **keywords):
    """Of Tensor.to."""
    for own in arguments:
        if isinstance(own, Tensor):
            keywords |= {"dtype": own.dtype, "device": "cpu" if gpu_of(own) is None else f"cuda:{gpu_of(own)}"}
        elif not isinstance(own, bool | None):
            keywords["dtype" if isinstance(own, torch.dtype) else "device"] = own
    return keywords


class SimulatedGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.is_capturing = self.is_inside = False
        self.calls = Counter()  # by GPU, of torch and of the extension

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__" and func.__self__.__name__ in ("device", "is_cuda") and gpu_of(args[0]) is not None:
            return func.__self__.__name__ == "is_cuda" or torch.device("cuda", gpu_of(args[0]))
        if name in ("__get__", "__len__", "device", "_parse_to", "untyped_storage"):
            return func(*args, **kwargs)
        given = tensors_in(args, *kwargs.values())
        gpu = self.common_gpu(name, args, given)
        if name in ("to", "cpu", "cuda"):
            func, args, kwargs = Tensor.to, args[:1], as_keywords(*args[1:], *[name] * (name != "to"), **kwargs)
        if (device := kwargs.pop("device", None)) is not None:
            before, gpu = gpu, None if torch.device(device).type == "cpu" else torch.device(device).index or 0
            self.waits(before != gpu and (bool(given) or "tensor" in name), name)
            if before != gpu and func is Tensor.to:
                kwargs["copy"] = True
        elif gpu is not None:
            is_masked = name in INDEXING and any(own.dtype == torch.bool for own in tensors_in(args[1]))
            self.waits(name in READS_BACK or name == "new_tensor" or is_masked, name)
        if gpu is not None and name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        self.is_inside = True
        try:
            result = func(*args, **kwargs)
        finally:
            self.is_inside = False
        if gpu is not None and not any(result is own for own in given):
            self.calls[gpu] += not self.is_capturing
            for tensor in tensors_in(result):
                tensor.untyped_storage().gpu = gpu
        return result

    def common_gpu(self, name, args, given):
        if name in MAY_MIX or (name == "__setitem__" and not tensors_in(args[1]) and not isinstance(args[1], list)):
            return gpu_of(args[0])
        if name in INDEXING and gpu_of(args[0]) is not None:  # the indices may come from the CPU
            self.waits(any(gpu_of(own) is None for own in tensors_in(args[1])), name)
            given = tensors_in(args[0], args[2:])
        places = {gpu_of(own) for own in given if own.dim() or gpu_of(own) is not None}
        if len(places) > 1:
            raise RuntimeError(f"{name}: expected all tensors to be on the same device, found {places}")
        return places.pop() if places else None

    @contextmanager
    def capturing(self):
        self.is_capturing = True
        try:
            yield
        finally:
            self.is_capturing = False

    def waits(self, does, name):
        if does and self.is_capturing:
            raise RuntimeError(f"{name} makes the host wait, which a CUDA graph cannot hold")

    def checked(self, op):
        """An op of the extension, which then runs on the CPU."""

        def call(launch, *arguments):
            held = [leaf for leaf in leaves(arguments) if isinstance(leaf, Tensor) or hasattr(leaf, "gpu")]
            if not self.is_inside and any(gpu_of(own) != launch.gpu for own in held):  # inside is autograd
                raise ValueError(f"{op.__name__}: an argument is on another device")
            self.calls[launch.gpu] += not self.is_capturing
            return op(launch.native, *arguments)

        return call


@contextmanager
def simulated_gpu(count=1, free_bytes=1 << 32):
    mode, load_file, make_launch = SimulatedGpu(), safetensors.torch.load_file, _C.Launch

    def placed(native):
        class Placed(native):
            def __init__(self, *arguments):
                super().__init__(*arguments)
                self.gpu = gpu_of(arguments[0])

        return Placed

    def stream(device):
        return SimpleNamespace(device=device, cuda_stream=0)

    def launch(threads, gpu, stream):
        return SimpleNamespace(gpu=None if gpu < 0 else gpu, native=make_launch(threads, -1, 0))

    ops = {name: op for name, op in vars(_C).items() if "Launch, " in str(getattr(op, "__doc__", ""))}
    replaced = {f"dhgeep._C.{name}": mode.checked(op) for name, op in ops.items()} | {
        "dhgeep._C.CUDA_VERSION": "simulated",
        "dhgeep._C.Launch": launch,
        "dhgeep._C.Index": placed(_C.Index),
        "dhgeep._C.Timeline": placed(_C.Timeline),
        "safetensors.torch.load_file": lambda file, on="cpu": {n: w.to(on) for n, w in load_file(file).items()},
        "dhgeep._runtime.capture._aside": lambda gpu: nullcontext(),
        "dhgeep._runtime.capture.CapturedSteps._captured": lambda self, step: mode.capturing()(step),
        "torch.cuda.memory_allocated": lambda device: 0,
        "torch.cuda.memory_reserved": lambda device: 0,
        "torch.backends.cuda.is_built": lambda: True,
        "torch.cuda._lazy_init": lambda: None,
        "torch.cuda.is_available": lambda: True,
        "torch.cuda.current_device": lambda: 0,
        "torch.cuda.current_stream": stream,
        "torch.cuda.device_count": lambda: count,
        "torch.cuda.get_device_name": lambda device=None: "a simulated GPU",
        "torch.cuda.mem_get_info": lambda device: (free_bytes, free_bytes),
    }
    with ExitStack() as stack:
        for cached in (batch_scale, placement._verdict):
            cached.cache_clear()
            stack.callback(cached.cache_clear)
        for name, value in replaced.items():
            stack.enter_context(patch(name, value))
        yield stack.enter_context(mode)
