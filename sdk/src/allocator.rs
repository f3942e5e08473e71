//! Serves small checks from static memory.
//!
//! The system allocator starts by growing the memory, which costs the host two changes of page
//! protection. With a fresh instance for each request, a small check would pay that every time. A
//! reused instance gains too, since an arena is quicker than the system allocator.
#![expect(unsafe_code, reason = "an allocator has no safe interface")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

const SIZE: usize = 32 << 10;

#[global_allocator]
static ARENAS: Arenas = Arenas([const { Arena::new() }; 2]);

/// The first arena holds the config, so it fills up for good; later checks go round in the second.
/// What fits in neither is left to the system allocator.
struct Arenas([Arena; 2]);

/// Hands out its bytes in order, and starts again when all of them have come back.
#[repr(C)]
struct Arena {
    /// How many blocks are out, times `BLOCK`, plus how many bytes are used.
    state: AtomicUsize,
    bytes: UnsafeCell<MaybeUninit<[u8; SIZE]>>,
}

const BLOCK: usize = 2 * SIZE;

// SAFETY: `state` gives each range of `bytes` to one caller at a time.
unsafe impl Sync for Arena {}

impl Arena {
    const fn new() -> Self {
        Self { state: AtomicUsize::new(0), bytes: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    fn take(&self, layout: Layout) -> Option<*mut u8> {
        let base = self.bytes.get().cast::<u8>();
        let aligned = |used: usize| used + base.wrapping_add(used).align_offset(layout.align());
        let start = |state: usize| aligned(state % BLOCK);
        let with_block = |state: usize| {
            let end = start(state).checked_add(layout.size()).filter(|end| *end <= SIZE)?;
            Some((state / BLOCK + 1) * BLOCK + end)
        };
        let state = self.state.fetch_update(AcqRel, Acquire, with_block).ok()?;
        Some(base.wrapping_add(start(state)))
    }

    fn give_back(&self) {
        let without_block = |state: usize| Some(if state < 2 * BLOCK { 0 } else { state - BLOCK });
        let _ = self.state.fetch_update(AcqRel, Acquire, without_block);
    }

    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.bytes.get().addr()) < SIZE
    }
}

impl Arenas {
    fn holder(&self, block: *mut u8) -> Option<&Arena> {
        self.0.iter().find(|arena| arena.holds(block))
    }
}

// SAFETY: a block is either an aligned range of an arena, which is not handed out again until it has
// come back, or the system allocator's; `holder` tells which, so each gets back only its own.
unsafe impl GlobalAlloc for Arenas {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = self.0.iter().find_map(|arena| arena.take(layout));
        block.unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.holder(block) {
            Some(arena) => arena.give_back(),
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Some(arena) = self.holder(block) else {
            return unsafe { System.realloc(block, layout, size) };
        };
        // SAFETY: the caller vouches for `size`, and both blocks have the bytes that are copied.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                arena.give_back();
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(size: usize) -> Layout {
        Layout::from_size_align(size, 64).unwrap()
    }

    #[test]
    fn blocks_keep_their_alignment_and_bytes_as_they_outgrow_the_arenas() {
        let arenas = Arenas([Arena::new(), Arena::new()]);
        // SAFETY: each block is used within its size, and given back with its layout.
        unsafe {
            let (first, second) = (arenas.alloc(layout(3)), arenas.alloc(layout(3)));
            first.write_bytes(1, 3);
            second.write_bytes(2, 3);
            let grown = arenas.realloc(first, layout(3), SIZE + 1);
            assert!(arenas.holder(second).is_some() && arenas.holder(grown).is_none());
            assert_eq!([first, second, grown].map(|block| block.addr() % 64), [0; 3]);
            assert_eq!((*grown.add(2), *second), (1, 2));
            arenas.dealloc(grown, layout(SIZE + 1));
        }
    }

    #[test]
    fn checks_go_round_in_the_arenas_and_leave_what_is_kept_alone() {
        let arenas = Arenas([Arena::new(), Arena::new()]);
        // SAFETY: as above.
        unsafe {
            let config = arenas.alloc(layout(8));
            config.write(7);
            for _ in 0..100 {
                let blocks = [1, 2].map(|mark| {
                    let block = arenas.realloc(arenas.alloc(layout(8)), layout(8), 4000);
                    block.write_bytes(mark, 4000);
                    block
                });
                assert!(blocks.iter().all(|block| arenas.holder(*block).is_some()));
                assert_eq!((*config, *blocks[0].add(3999), *blocks[1]), (7, 1, 2));
                blocks.into_iter().for_each(|block| arenas.dealloc(block, layout(4000)));
            }
        }
    }
}
