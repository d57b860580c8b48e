"""Builds the compiled loops. Without GCC or Clang the install goes on, and NumPy stands in."""

from collections.abc import Iterable
from pathlib import Path

from setuptools import Extension, setup

SOLVER = Path("core/kinscore/transport/native")


def extension(name: str, sources: Iterable[Path], headers: Iterable[Path] = ()) -> Extension:
    return Extension(
        name,
        sources=sorted(source.as_posix() for source in sources),
        depends=sorted(header.as_posix() for header in headers),
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        # No -ffast-math: the solver must see a NaN, and its exp relies on the order of two sums.
        extra_compile_args=["-std=gnu11", "-O3", "-g0", "-fopenmp-simd", "-fno-trapping-math", "-fno-wrapv"],
        py_limited_api=True,
        optional=True,
    )


setup(
    ext_modules=[
        extension("kinscore.transport._native", SOLVER.glob("*.c"), SOLVER.glob("*.h")),
        extension("kinscore.smpc._native", [Path("core/kinscore/smpc/native.c")]),
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
