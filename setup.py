"""Builds the extension with CMake and ninja. Everything else is in pyproject.toml."""

import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class CMakeBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        if not shutil.which(shlex.split(os.environ.get("CXX") or "c++")[0]):
            raise SystemExit(
                "dhgeep needs a C++17 compiler and found none. Install one (Debian and Ubuntu: apt install g++; "
                "Fedora: dnf install gcc-c++), or name it with CXX, and run pip again."
            )
        output = Path(self.get_ext_fullpath(extension.name)).resolve().parent
        configure = [
            f"-S{Path(__file__).resolve().parent}",
            f"-B{self.build_temp}",
            "--fresh",  # an earlier cache names tools in a build environment that pip has since removed
            "-GNinja",
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={output}",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
            f"-DDLPACK_HINT={importlib.metadata.distribution('apache-tvm-ffi').locate_file('tvm_ffi/include')}",
        ]
        if any(subprocess.call(["cmake", *arguments]) for arguments in (configure, ["--build", self.build_temp])):
            raise SystemExit(
                "The extension did not build. If nvcc's errors stand above, DHGEEP_CUDA=0 leaves CUDA out."
            )


setup(ext_modules=[Extension("dhgeep._C", sources=[])], cmdclass={"build_ext": CMakeBuild})
