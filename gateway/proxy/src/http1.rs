//! HTTP/1 on a connection, towards clients and towards backends. `httparse` reads the syntax, and this
//! adds the rules of RFC 9112 for where a message ends.
//!
//! A message is read and written by the task that wants it, with no channel between. Only the writing
//! of a short one may be left to a `batch`. Nothing is passed on as it came: every head and every chunk
//! is written anew, so that both ends find the same borders.

mod batch;
mod calling;
mod fields;
mod framing;
mod heads;
mod incoming;
mod names;
mod outgoing;
mod serving;
#[cfg(test)]
mod tests;
mod upload;
mod wire;

pub(crate) use self::calling::Link;
pub(crate) use self::outgoing::Failure;
pub(crate) use self::serving::Handover;
pub use self::serving::serve;
pub use self::upload::Upload;
pub(crate) use self::wire::{Reader, Writer};
pub use self::wire::{Socket, socket};
