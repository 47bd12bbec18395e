"""Process-wide settings that make Paddle and NumPy fast on the CPU."""

import ctypes
import os
import platform
from pathlib import Path

from threadpoolctl import threadpool_limits

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def tune_process() -> None:
    """Apply every setting below. Each yields to the user's own environment variables."""
    _use_one_thread()
    _use_avx2_in_mkl()
    _keep_freed_memory()


def one_thread_variables() -> dict[str, str]:
    """What to add to the environment for one compute thread; nothing if the user chose a number."""
    # A 1 is no sign of a choice: importing Paddle sets one.
    chosen = any(os.environ.get(name, "1") != "1" for name in THREAD_VARIABLES)
    return {} if chosen else dict.fromkeys(THREAD_VARIABLES, "1")


def _use_one_thread() -> None:
    """Our matrices are small and the other cores run actors, so more threads only contend."""
    if variables := one_thread_variables():
        os.environ.update(variables)
        threadpool_limits(1)  # libraries that are already loaded no longer read the variables


def _use_avx2_in_mkl() -> None:
    """Paddle's MKL takes a slow generic path on AMD processors unless told that they have AVX2."""
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and {"AuthenticAMD", "avx2"} <= set(cpuinfo.read_text().split()):
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")


def _keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, so the next one pays a page fault every 4 KiB."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that glibc accepts
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
