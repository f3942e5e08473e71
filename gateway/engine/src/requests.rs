//! The record that every guarded request has: under its key, or else under an id of its own.

mod claim;
mod inquiry;
mod memo;
mod record;
mod response;
mod stored;
mod terms;

pub(crate) use self::claim::Claim;
pub use self::inquiry::Inquiry;
pub(crate) use self::memo::{Ending, Verification};
pub use self::memo::{Memo, Resolver};
pub use self::record::{RequestRecord, Resolution, State, Unclear};
pub use self::response::StoredResponse;
pub(crate) use self::terms::KeyTerms;
