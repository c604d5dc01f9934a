"""Build the kernels once for each instruction set. The rest of the packaging is in pyproject.toml.

FASTML_BUILD names the variants to build, separated by commas; the default is all that the platform may meet.
FASTML_SANITIZE adds AddressSanitizer, UBSan and bounds checks; .ci/sanitize uses it.
"""

import os
import platform
import runpy
import tempfile
from enum import IntEnum
from importlib.resources import files
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

PACKAGE = "fastml._compiled"
SOURCES = Path("src_cython")
STAGE = Path("build", "cython")
BUILT_ONCE = {"_cyutility", "runtime", "lapack"}  # they hold no vector code

X86 = platform.machine().lower() in {"x86_64", "amd64"}
AVX2 = ["-mavx2", "-mfma"] if X86 else []
VARIANTS = {
    "baseline": [],
    "avx2": AVX2,
    "avx512": [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mprefer-vector-width=512"],
    "split64": [*AVX2, "-DVECTOR_BYTES=64", "-Wno-psabi"],  # tests AVX-512's shapes on any processor
}
FLAGS = [
    *("-std=c++17", "-O3", "-g0", "-fvisibility=hidden", "-fno-math-errno", "-fno-wrapv"),
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",  # register tiles rely on their sizes being constants
]
DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True}
DIRECTIVES |= {"initializedcheck": False, "auto_pickle": False}
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] * ("FASTML_SANITIZE" in os.environ)
if SANITIZERS:
    FLAGS += [*SANITIZERS, "-O1", "-g1", "-w"]
    DIRECTIVES |= {"boundscheck": True, "show_performance_hints": False}


def write_if_changed(target: Path, content: bytes) -> str:
    """Leave an equal file's time alone, so that a rebuild compiles only what changed."""
    if not target.exists() or target.read_bytes() != content:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
    return str(target)


def blas_integer() -> str:
    """LAPACK's integers have 64 bits in some builds of SciPy, which names their type from release 1.18 on."""
    if "blas_int" not in files("scipy.linalg").joinpath("cython_lapack.pxd").read_text():
        return "ctypedef int blas_int\n"
    return "cimport scipy.linalg.cython_lapack\nctypedef scipy.linalg.cython_lapack.blas_int blas_int\n"


def enum_declarations() -> str:
    """Cython's declarations of the enums, which are defined in Python."""
    lines = []
    for name, kind in runpy.run_path("fastml/_types/enums.py").items():
        if isinstance(kind, type) and kind.__base__ is IntEnum:
            lines += [f"cdef enum class {name}:", *(f"    {member.name} = {member.value}" for member in kind)]
    return "\n".join([*lines, ""])


def translate() -> dict[str, Path]:
    """Run Cython once: the C++ it writes is the same for every instruction set."""
    folder = STAGE.joinpath(*PACKAGE.split("."))  # the sources' folders are flattened into one package
    for source in SOURCES.glob("*/*.p*"):
        write_if_changed(folder / source.name, source.read_bytes())
    write_if_changed(folder / "blas_integer.pxd", blas_integer().encode())
    write_if_changed(folder / "enums.pxd", enum_declarations().encode())
    for package in (folder, folder.parent):
        (package / "__init__.py").touch()
    modules = [
        Extension(f"{PACKAGE}.{source.stem}", [str(folder / source.name)], language="c++")
        for source in sorted(SOURCES.glob("*/*.pyx"))
    ]
    modules.append(Extension(f"{PACKAGE}._cyutility", [str(folder / "_cyutility.c")]))
    translated = cythonize(
        modules,
        include_path=[str(STAGE)],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=f"{PACKAGE}._cyutility",  # the memoryview support, compiled once for all
        nthreads=os.cpu_count(),
    )
    return {module.name.rpartition(".")[2]: Path(module.sources[0]) for module in translated}


def extension(name: str, source: Path, variant: str = "") -> Extension:
    # Error-free sums and products need each operation rounded exactly as it is written.
    contraction = "-ffp-contract=off" if name == "residuals" else "-ffp-contract=fast"
    return Extension(
        ".".join(filter(None, [PACKAGE, variant, name])),
        [write_if_changed(STAGE / variant / source.name, source.read_bytes())],  # for an object file of its own
        include_dirs=[str(SOURCES / "core")],
        depends=list(map(str, SOURCES.glob("core/*.h"))),
        extra_compile_args=[*FLAGS, contraction, *VARIANTS.get(variant, [])] if source.suffix == ".cpp" else ["-g0"],
        extra_link_args=list(SANITIZERS),
    )


def extensions() -> list[Extension]:
    wanted = os.environ.get("FASTML_BUILD", "baseline,avx2,avx512" if X86 else "baseline").split(",")
    if not set(wanted) <= set(VARIANTS):
        raise SystemExit(f"FASTML_BUILD must name some of {', '.join(VARIANTS)}; got {', '.join(wanted)}")
    return [
        extension(name, source, variant)
        for name, source in translate().items()
        for variant in ([""] if name in BUILT_ONCE else wanted)
    ]


class BuildWithOpenMP(build_ext):
    def openmp_works(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.cpp")
            probe.write_text("#include <omp.h>\nint main() { return omp_get_max_threads() < 1; }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                return False
        return True

    def build_extensions(self) -> None:
        if self.openmp_works():
            for module in self.extensions:
                module.extra_compile_args.append("-fopenmp")
                module.extra_link_args.append("-fopenmp")
        else:
            self.warn("the compiler has no OpenMP, so fastml will run on one thread")
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def copy_extensions_to_source(self) -> None:
        for module in self.extensions:
            Path(*module.name.split(".")[:-1]).mkdir(exist_ok=True)
        super().copy_extensions_to_source()


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildWithOpenMP})
