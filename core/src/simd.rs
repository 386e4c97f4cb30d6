//! Run-time choice of vector instructions for loops over fixed lane arrays.

/// Runs `work` compiled for the widest SIMD instruction set that this processor supports.
///
/// Only code inlined into `work` gains, so mark the closure and what it calls `#[inline(always)]`.
/// Without the `dispatch` feature this is a plain call. Results are the same either way.
#[inline(always)]
pub fn dispatch_closure<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(feature = "dispatch")]
    return fearless_simd::dispatch!(detect_level(), _simd => work());
    #[cfg(not(feature = "dispatch"))]
    work()
}

/// The widest supported SIMD level, for loops that the compiler cannot auto-vectorise.
#[inline(always)]
pub(crate) fn detect_level() -> fearless_simd::Level {
    #[cfg(feature = "dispatch")]
    return fearless_simd::Level::new();
    #[cfg(not(feature = "dispatch"))]
    fearless_simd::Level::baseline()
}
