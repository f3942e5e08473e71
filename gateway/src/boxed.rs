//! A large future on the heap, so that it doesn't enlarge the one that awaits it.

use std::pin::Pin;

/// `Box::pin` copies all of a future, though most of it is not yet in use. With the room made
/// first, only its arguments are written.
pub(crate) fn boxed<F: Future>(start: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::into_pin(Box::write(Box::new_uninit(), start()))
}
