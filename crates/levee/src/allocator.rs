//! The allocator, and keeping what it holds back within the memory limit.
//!
//! mimalloc keeps freed memory for a second before it gives that back, which spares page faults. But a busy server
//! frees hundreds of megabytes a second, and no budget counts those. So near the limit it is told to keep nothing.

use std::ffi::{c_int, c_long};
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay` in `mimalloc.h`, in milliseconds.
const PURGE_DELAY: c_int = 15;
const LOOK_INTERVAL: Duration = Duration::from_millis(25);
/// The process must stay well below the limit for so many looks, before the allocator may keep memory again.
const CALM_LOOKS: u32 = 80;

// These take no pointer, and may be called from any thread. The `mimalloc` crate links them and does not wrap them.
#[expect(unsafe_code, reason = "the only way to reach the allocator's options")]
unsafe extern "C" {
    safe fn mi_option_get(option: c_int) -> c_long;
    safe fn mi_option_set(option: c_int, value: c_long);
    safe fn mi_collect(force: bool);
}

/// Watches the process's size from a thread of its own. Only Linux tells that size, so elsewhere this does nothing.
pub(crate) fn keep_within(limit: usize) {
    let usual_delay = mi_option_get(PURGE_DELAY);
    std::thread::spawn(move || {
        let mut looks_to_go = 0_u32;
        while let Some(resident) = resident_bytes() {
            if looks_to_go == 0 && resident > limit / 8 * 7 {
                mi_option_set(PURGE_DELAY, 0);
                mi_collect(true);
                looks_to_go = CALM_LOOKS;
            } else if looks_to_go > 0 {
                looks_to_go = if resident > limit / 8 * 5 { CALM_LOOKS } else { looks_to_go - 1 };
                mi_option_set(PURGE_DELAY, if looks_to_go == 0 { usual_delay } else { 0 });
            }
            std::thread::sleep(LOOK_INTERVAL);
        }
    });
}

/// Without the program's own code.
fn resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    line.trim().strip_suffix(" kB")?.parse::<usize>().ok()?.checked_mul(1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_option_is_the_one_that_delays_a_purge() {
        assert_eq!(mi_option_get(PURGE_DELAY), 1000);
    }
}
