//! The host's vector instructions. Each hot loop is compiled for every width, and one is chosen at run time.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Width {
    Plain,
    Avx2,
    Avx512,
}

/// The widest that this host has.
#[derive(Clone, Copy)]
pub struct Vectors(Width);

/// Compiles a function for one of the wider sets of instructions.
macro_rules! compiled_for {
    (Avx2, $function:item) => {
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt"))]
        $function
    };
    (Avx512, $function:item) => {
        #[cfg_attr(
            target_arch = "x86_64",
            target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,popcnt")
        )]
        $function
    };
}
pub(crate) use compiled_for;

impl Vectors {
    pub fn of_host() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            if has!("avx2" "fma" "bmi1" "bmi2" "popcnt") {
                let is_widest = has!("avx512f" "avx512bw" "avx512dq" "avx512vl");
                return Self(if is_widest { Width::Avx512 } else { Width::Avx2 });
            }
        }
        Self(Width::Plain)
    }

    /// One of three forms of a function: for any processor, for AVX2 and for AVX-512.
    #[inline(always)]
    pub fn choose<T: Copy>(self, forms: [T; 3]) -> T {
        forms[self.0 as usize]
    }

    /// Calls a copy of `work` that is compiled for these instructions. Mark the closure `#[inline(always)]`.
    #[inline(always)]
    pub fn run<T, F: FnOnce() -> T>(self, work: F) -> T {
        #[inline(never)]
        unsafe fn plain<T, F: FnOnce() -> T>(work: F) -> T {
            work()
        }
        compiled_for! { Avx2, #[inline(never)] unsafe fn avx2<T, F: FnOnce() -> T>(work: F) -> T { work() } }
        compiled_for! { Avx512, #[inline(never)] unsafe fn avx512<T, F: FnOnce() -> T>(work: F) -> T { work() } }
        // SAFETY: `of_host` saw that the host has the instructions.
        unsafe {
            match self.0 {
                Width::Avx512 => avx512(work),
                Width::Avx2 => avx2(work),
                Width::Plain => plain(work),
            }
        }
    }
}
