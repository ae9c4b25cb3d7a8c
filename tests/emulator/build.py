"""Compiles CUDA source into a host library, cached on disk by content."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from igl_dist.backends.cuda.source import PACKAGE

HERE = Path(__file__).parent
CACHE = Path(tempfile.gettempdir()) / f"igl-emulator-{os.getuid()}"
FLAGS = ("-std=c++17", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-fcf-protection=none")
# runtime.cpp has the hooks that these checks call.
CHECKS = "-fsanitize=alignment,null,bounds,shift-exponent,integer-divide-by-zero"
# A kernel may share its name with a function of the C library.
KERNEL_FLAGS = (CHECKS, "-fno-builtin", "-fno-semantic-interposition", "-fno-gnu-unique")
LANGUAGES = {".so": "c++", ".gch": "c++-header"}  # of a source, by what is made of it

# Optimising doubles the compiler's time, which only these kernels run long enough to repay.
BUSY = re.compile(r"\b(accumulate_bins|choose_candidates|evaluate_chains|evaluate_functions|table_sums)\(")
KERNEL = re.compile(r"\b__global__\b(?:[^(]*__launch_bounds__\s*\((?:[^()]|\([^()]*\))*\))?[^(]*?(\w+)\s*\(")
ALIGN = r"(?:__align__\s*\(\w+\)\s*)?"
DYNAMIC_SHARED = re.compile(rf"extern\s+{ALIGN}__shared__\s+{ALIGN}([^;\[]+?)\s*\b(\w+)\s*\[\s*\]\s*;")


def compiler(*arguments, text=None):
    done = subprocess.run(["g++", *map(str, arguments)], input=text, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"g++ failed:\n{done.stderr[:6000]}")
    return done.stdout


@cache
def support_text():
    return "".join((HERE / name).read_text() for name in ("runtime.h", "runtime.cpp", "cuda.h", "ptx.h"))


def cached_output(text, make_source, suffix, *options):
    """What g++ makes of a source. Other processes may want the same just now, so files appear by renaming."""
    name = hashlib.sha256(repr((text, support_text(), FLAGS, options)).encode()).hexdigest()[:24]
    source, output = CACHE / f"{name}.cpp", CACHE / f"{name}.cpp{suffix}"
    if not output.exists():
        CACHE.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            draft = Path(scratch) / "draft"
            draft.write_text(make_source())
            draft.replace(source)
            compiler(
                *FLAGS,
                "-pipe",
                "-I",
                HERE,
                "-x",
                LANGUAGES[suffix],
                source,
                "-x",
                "none",
                *options,
                "-o",
                draft,
            )
            draft.replace(output)
    return output


@cache
def runtime_path():
    source = (HERE / "runtime.cpp").read_text
    return cached_output("", source, ".so", "-shared", "-O2", "-U_FORTIFY_SOURCE")


@cache
def header_path(level):
    """g++ reads the precompiled form beside it, which saves a sixth of a module's time."""
    source = (HERE / "cuda.h").read_text
    return cached_output("", source, ".gch", level, *KERNEL_FLAGS).with_suffix("")


@cache
def runtime():
    # PyDLL keeps the interpreter lock, and so keeps other threads out of the scheduler's globals.
    library = ctypes.PyDLL(str(runtime_path()))
    library.run_kernel.restype = ctypes.c_char_p
    return library


def translate(text, architecture):
    """Host C++ for CUDA `text`, with an entry `emulate_NAME` for each kernel."""
    text = text.replace((PACKAGE / "backends/cuda/ptx.cuh").read_text(), (HERE / "ptx.h").read_text())
    text = compiler("-E", "-P", "-nostdinc", f"-D__CUDA_ARCH__={architecture}", "-x", "c++", "-", text=text)
    text = DYNAMIC_SHARED.sub(r"\1* const \2 = reinterpret_cast<\1*>(emulator::dynamic_shared);", text)
    entries = [
        f'extern "C" void emulate_{name}(const emulator::Argument* arguments, int count) '
        f"{{ emulator::call({name}, arguments, count); }}\n"
        for name in KERNEL.findall(text)
    ]
    return f"{text}\n{''.join(entries)}"


@cache
def build_module(text, architecture):
    level = "-O1" if BUSY.search(text) else "-O0"
    path = cached_output(
        (text, architecture, Path(__file__).read_text()),
        lambda: translate(text, architecture),
        ".so",
        level,
        *KERNEL_FLAGS,
        *("-include", header_path(level), "-shared", "-nostdlib", runtime_path(), "-lgcc", "-Wl,-Bsymbolic"),
    )
    return ctypes.CDLL(str(path))
