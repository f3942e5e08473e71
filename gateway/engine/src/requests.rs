//! The record that every guarded request has: under its key, or else under an id of its own.

mod claim;
mod memo;
mod record;
mod response;
mod stored;
mod terms;

pub(crate) use self::claim::Claim;
pub(crate) use self::memo::Ending;
pub use self::memo::Memo;
pub use self::record::{RequestRecord, State, Unclear};
pub use self::response::StoredResponse;
pub(crate) use self::terms::KeyTerms;
