"""What every kernel needs from the process: the processor's features, threads, scratch memory and Ctrl-C.

Built once, for the platform's baseline, since it is loaded before an instruction set has been chosen.
"""

import numpy as np

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from libc.limits cimport INT_MAX
from libc.stdint cimport uintptr_t
from libc.string cimport memset


cdef extern from * nogil:
    """
    #include <atomic>
    #include <chrono>
    #include <thread>
    #ifdef _OPENMP
    #include <omp.h>
    #define OPENMP_VERSION _OPENMP
    #else
    #define OPENMP_VERSION 0
    #define omp_get_max_threads() 1
    #define omp_set_num_threads(count)
    #endif
    #ifdef __x86_64__
    #define HAS(feature) __builtin_cpu_supports(feature)
    #define IS_AMD __builtin_cpu_is("amd")
    #else
    #define HAS(feature) 0
    #define IS_AMD 0
    #endif
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #else
    #define ASAN_POISON_MEMORY_REGION(start, size)
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma"))
    #define HAS_AVX512 (HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512bw"))
    #define seconds_now() std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count()
    #define sleep_microseconds(count) std::this_thread::sleep_for(std::chrono::microseconds(count))
    static thread_local int held_threads = 0;
    static std::atomic<long> teams_formed;
    """
    unsigned long PyThread_get_thread_ident()
    const int OPENMP_VERSION
    const bint HAS_AVX2, HAS_AVX512, IS_AMD
    int omp_get_max_threads()
    void omp_set_num_threads(int)
    void forbid "ASAN_POISON_MEMORY_REGION"(const void*, size_t)
    double seconds_now()
    void sleep_microseconds(int)
    int held_threads
    long team_total "teams_formed.load"()
    void count_team "teams_formed.fetch_add"(long)


cdef double CHECK_SECONDS = 0.05
cdef Py_ssize_t ALIGNMENT = 64, LARGE_BLOCK = 1 << 20
cdef int ceiling = INT_MAX
cdef object cancellation = None
cdef double cycles_per_thread = 40e3  # less work than this does not repay waking a thread


def processor_features():
    """The instruction sets that this processor and its operating system can run."""
    return {name for name, found in [("baseline", True), ("avx2", HAS_AVX2), ("avx512", HAS_AVX512)] if found}


def has_separate_adders():
    """Whether additions of the widest vectors leave the multipliers free. Intel's share two ports with them."""
    return IS_AMD


def openmp_version():
    """The OpenMP release date (yyyymm) of the build, or 0 for a serial build."""
    return OPENMP_VERSION


cdef inline int most_threads() noexcept nogil:
    return min(held_threads or omp_get_max_threads(), ceiling)


def thread_limit():
    """The most threads that a kernel called from this thread will use."""
    return most_threads()


def request_threads(int count):
    """Set the calling thread's count, and return the previous one."""
    if held_threads:
        return hold_threads(count)
    previous = omp_get_max_threads()
    omp_set_num_threads(count)
    return previous


def hold_threads(int count):
    """Give the calling thread's kernels this count, whatever OpenMP's is; 0 undoes it. Returns the previous one."""
    global held_threads
    previous = held_threads
    held_threads = count
    return previous


def set_grain(double cycles):
    """Set the least work for which a thread is woken, and return the previous amount. Tests lower it."""
    global cycles_per_thread
    previous = cycles_per_thread
    cycles_per_thread = cycles
    return previous


def team_count():
    """How many passes have been given more than one thread."""
    return team_total()


def cap_threads(int count):
    """Set a ceiling for the whole process, whatever is requested."""
    global ceiling
    ceiling = count


def set_cancellation(check):
    """Give every long pass a function to call, which raises to end it. Signals reach only the main thread."""
    global cancellation
    cancellation = check


cdef int team_size(double cycles, Py_ssize_t tasks) noexcept nogil:
    """Threads for about `cycles` of work that splits into at most `tasks` pieces."""
    cdef int size = <int>max(1.0, min(cycles / cycles_per_thread, <double>min(tasks, most_threads())))
    if size > 1:
        count_team(1)
    return size


cdef void nap() noexcept nogil:
    sleep_microseconds(50)


cdef class Arena:
    """Aligned scratch memory that lives as long as this object.

    NumPy allocates the large blocks, so they get huge pages, and one that cannot be had is a MemoryError that gives
    its size. Small ones are bytes objects, which cost a tenth as much. tracemalloc sees both.
    """

    def __cinit__(self):
        self.blocks = []

    cdef void* take(self, Py_ssize_t count, size_t size) except NULL:
        cdef Py_ssize_t length = count * size + ALIGNMENT
        cdef unsigned char[::1] view
        cdef char* start
        if length < LARGE_BLOCK:
            block = PyBytes_FromStringAndSize(NULL, length)
            start = PyBytes_AS_STRING(block)
        else:
            view = block = np.empty(length, np.uint8)
            start = <char*>&view[0]
        self.blocks.append(block)
        cdef Py_ssize_t skipped = (-<uintptr_t>start) % ALIGNMENT
        forbid(start + skipped + count * size, ALIGNMENT - skipped)  # so that a sanitizer sees even a small overrun
        return start + skipped

    cdef void* zeros(self, Py_ssize_t count, size_t size) except NULL:
        return memset(self.take(count, size), 0, count * size)


cdef class InterruptCheck:
    """Lets a long pass answer Ctrl-C, and call `report`, without holding the GIL.

    Every thread asks `stopped` between blocks. Only the thread that called the kernel checks for signals, every
    CHECK_SECONDS. After the pass, `check` raises what stopped it.
    """

    def __cinit__(self, report=None):
        self.report = report
        self.caller = PyThread_get_thread_ident()
        self.due = seconds_now() + CHECK_SECONDS

    cdef void listen(self) noexcept with gil:
        try:
            PyErr_CheckSignals()
            if cancellation is not None:
                cancellation()
            if self.report is not None:
                self.report()
        except BaseException as error:
            self.error = error
            self.halted = True
        self.due = seconds_now() + CHECK_SECONDS

    cdef bint stopped(self) noexcept nogil:
        if PyThread_get_thread_ident() == self.caller and not self.halted and seconds_now() > self.due:
            self.listen()  # a `with gil` block here would make Cython take the GIL on every call
        return self.halted

    cdef int check(self) except -1:
        if self.halted:
            raise self.error
        return 0
