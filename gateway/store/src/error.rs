//! Why a call to the store failed.

use std::fmt::Display;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct StoreError {
    cause: String,
    /// The call may have taken effect, or may yet.
    pub in_doubt: bool,
    /// The store is well, and the gateway had no room for what it holds.
    pub is_overload: bool,
}

impl StoreError {
    /// The call had no effect.
    pub fn refused(cause: impl Display) -> Self {
        Self { cause: cause.to_string(), in_doubt: false, is_overload: false }
    }

    pub fn in_doubt(cause: impl Display) -> Self {
        Self { in_doubt: true, ..Self::refused(cause) }
    }

    pub fn unreadable(why: impl Display) -> Self {
        tracing::error!("a stored record can't be read, and is left as it is: {why}");
        Self::refused(format!("a stored record can't be read: {why}"))
    }
}
