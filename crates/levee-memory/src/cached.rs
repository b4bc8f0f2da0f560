//! A cache's part of the budget.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::BUDGET;

/// Some bytes that a cache holds. They are given back when this is dropped.
#[derive(Debug, Default)]
pub struct Cached(AtomicUsize);

impl Cached {
    /// How many bytes are held.
    pub fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Says how many bytes are held now.
    pub fn set(&self, bytes: usize) {
        BUDGET.cached.fetch_add(bytes, Relaxed);
        BUDGET.cached.fetch_sub(self.0.swap(bytes, Relaxed), Relaxed);
    }
}

impl Drop for Cached {
    fn drop(&mut self) {
        self.set(0);
    }
}
