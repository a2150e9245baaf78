//! Run-time choice of vector code, without `std`.

use core::arch::x86_64::{__cpuid, __cpuid_count, _xgetbv};

/// Whether AVX2 code may run. `cpuid` traps in a virtual machine, so ask once and keep the answer.
pub fn has_avx2() -> bool {
    const AVX2: u32 = 1 << 5;
    has_avx() && __cpuid_count(7, 0).ebx & AVX2 != 0
}

/// Whether the processor has AVX and the kernel saves its registers.
pub fn has_avx() -> bool {
    const OSXSAVE_AND_AVX: u32 = 0b11 << 27;
    const SSE_AND_AVX_STATE: u64 = 0b110;
    __cpuid(1).ecx & OSXSAVE_AND_AVX == OSXSAVE_AND_AVX
        // SAFETY: OSXSAVE says that the instruction exists.
        && unsafe { _xgetbv(0) } & SSE_AND_AVX_STATE == SSE_AND_AVX_STATE
}
