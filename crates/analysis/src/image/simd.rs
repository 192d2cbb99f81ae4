//! Runtime SIMD dispatch: compiles a loop once for each width of vector, and runs the widest that this processor has.
//!
//! Tests can force each narrower width with [`with_each_width`], which the `multiversion` crate's dispatch does not
//! allow.

use std::cell::Cell;

/// A set of vector instructions, from the narrowest to the widest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    /// What every processor of the architecture has: SSE2, or NEON.
    Baseline,
    Avx2,
    Avx512,
}

thread_local! {
    /// The width that this thread uses, which is never wider than the processor's.
    static WIDTH: Cell<Width> = Cell::new(widest());
}

/// The widest set that this processor supports.
fn widest() -> Width {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
            return Width::Avx512;
        }
        if has!("avx2") {
            return Width::Avx2;
        }
    }
    Width::Baseline
}

/// The widest set that this thread may use.
pub fn width() -> Width {
    WIDTH.get()
}

/// Runs `work`, compiled for this thread's width. `work` must be marked `#[inline(always)]`, or it is compiled only for
/// the baseline.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        fn with_avx512<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has the features of this width.
        match width() {
            Width::Avx512 => return unsafe { with_avx512(work) },
            Width::Avx2 => return unsafe { with_avx2(work) },
            Width::Baseline => {}
        }
    }
    work()
}

/// For tests: runs `work` on this thread with each width that the processor has, narrowest first, and returns each
/// width with its result.
pub fn with_each_width<T>(mut work: impl FnMut() -> T) -> Vec<(Width, T)> {
    let widths = [Width::Baseline, Width::Avx2, Width::Avx512].into_iter().filter(|&width| width <= widest());
    let attempt = |width| {
        WIDTH.set(width);
        (width, work())
    };
    widths.map(attempt).collect()
}
