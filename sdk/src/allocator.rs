//! Serves an instance's first allocations from static memory.
//!
//! The system allocator starts by growing the memory, which costs the host two changes of page
//! protection. With a fresh instance for each request, a small check would pay that every time.
#![expect(unsafe_code, reason = "an allocator has no safe interface")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const SIZE: usize = 32 << 10;

#[global_allocator]
static ARENA: Arena =
    Arena { used: AtomicUsize::new(0), bytes: UnsafeCell::new(MaybeUninit::uninit()) };

/// Hands out each of its bytes once, and leaves what doesn't fit to the system allocator.
#[repr(C)]
struct Arena {
    used: AtomicUsize,
    bytes: UnsafeCell<MaybeUninit<[u8; SIZE]>>,
}

// SAFETY: `used` gives each range of `bytes` to one caller only.
unsafe impl Sync for Arena {}

impl Arena {
    fn take(&self, layout: Layout) -> Option<*mut u8> {
        let base = self.bytes.get().cast::<u8>();
        let start =
            |used: usize| (base.addr() + used).next_multiple_of(layout.align()) - base.addr();
        let end = |used| start(used).checked_add(layout.size()).filter(|end| *end <= SIZE);
        let used = self.used.fetch_update(Relaxed, Relaxed, end).ok()?;
        Some(base.wrapping_add(start(used)))
    }

    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.bytes.get().addr()) < SIZE
    }
}

// SAFETY: a block is either an aligned range of `bytes` that is never used again, or the system
// allocator's; `holds` tells which, so the system allocator gets back only its own.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.take(layout).unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.holds(block) {
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !self.holds(block) {
            return unsafe { System.realloc(block, layout, size) };
        }
        // SAFETY: the caller vouches for `size`, and both blocks have the bytes that are copied.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_alignment_and_bytes_as_they_outgrow_the_arena() {
        let arena =
            Arena { used: AtomicUsize::new(0), bytes: UnsafeCell::new(MaybeUninit::uninit()) };
        let layout = |size| Layout::from_size_align(size, 64).unwrap();
        // SAFETY: each block is used within its size, and given back with its layout.
        unsafe {
            let (first, second) = (arena.alloc(layout(3)), arena.alloc(layout(3)));
            first.write_bytes(1, 3);
            second.write_bytes(2, 3);
            let grown = arena.realloc(first, layout(3), SIZE);
            assert!(arena.holds(second) && !arena.holds(grown));
            assert_eq!([first, second, grown].map(|block| block.addr() % 64), [0; 3]);
            assert_eq!((*grown.add(2), *second), (1, 2));
            arena.dealloc(grown, layout(SIZE));
        }
    }
}
