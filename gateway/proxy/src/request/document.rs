//! A body as JSON or XML: parsed as it is labelled, and as a reader that ignores labels would.

use std::borrow::Cow;

use config::template::Placeholder;
use encoding_rs::{Encoding, UTF_8};

use super::values::{Found, Reading, one, unreadable};
use crate::charset::Decoded;
use crate::problem::Problem;

pub(super) trait Tree: Sized {
    const NAME: &str;
    /// Stores hold keys made of its values as they read in UTF-8, whatever their label said.
    const KEYS_IGNORE_LABELS: bool;

    /// An empty text has no values. An error quotes nothing of the text.
    fn parse(text: &str) -> Result<Self, String>;

    fn is_empty(&self) -> bool;

    fn require_content(&self) -> Result<&Self, Problem> {
        let empty = || Problem::bad_request(format!("The body is empty. Send {}.", Self::NAME));
        if self.is_empty() { Err(empty()) } else { Ok(self) }
    }

    /// The memory that it takes.
    fn size(&self) -> usize;

    /// Every value at `path`, with an empty one for each way that leads nowhere.
    fn values(&self, path: &[String], reading: Reading) -> Vec<Cow<'_, [u8]>>;

    /// The length of every list at `path`.
    fn lengths(&self, path: &[String]) -> Vec<Length>;

    fn has_shape_of(&self, other: &Self) -> bool;
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Length {
    Of(usize),
    Missing,
    NoList,
}

pub(super) struct Document<T> {
    pub labelled: T,
    /// Some bytes are not of the character set.
    pub is_damaged: bool,
    /// If it reads otherwise as UTF-8: that tree, and whether it is damaged.
    as_utf8: Option<(T, bool)>,
}

pub(super) struct Unparsed {
    pub why: String,
    /// It would parse if its label were ignored.
    pub is_ambiguous: bool,
}

impl<T: Tree> Document<T> {
    pub(super) fn parse(body: &[u8], charset: &'static Encoding) -> Result<Self, Unparsed> {
        let mut labelled = Decoded::new(body, charset);
        let plain = (charset != UTF_8).then(|| Decoded::new(body, UTF_8));
        let mut plain = plain.filter(|plain| plain.text != labelled.text);
        // Sound UTF-8 stays readable under a label that can't be true of it.
        if let Some(sound) = plain.take_if(|plain| labelled.is_damaged && !plain.is_damaged) {
            labelled = sound;
        }
        let as_utf8 = plain.and_then(|it| Some((T::parse(&it.text).ok()?, it.is_damaged)));
        match T::parse(&labelled.text) {
            Ok(tree) => Ok(Self { labelled: tree, is_damaged: labelled.is_damaged, as_utf8 }),
            Err(why) => Err(Unparsed { why, is_ambiguous: as_utf8.is_some() }),
        }
    }

    /// Whether it has another structure as UTF-8.
    pub(super) fn is_ambiguous(&self) -> bool {
        self.as_utf8.as_ref().is_some_and(|(tree, _)| !tree.has_shape_of(&self.labelled))
    }

    pub(super) fn size(&self) -> usize {
        self.labelled.size() + self.as_utf8.as_ref().map_or(0, |(tree, _)| tree.size())
    }

    pub(super) fn value(&self, only: &Placeholder, path: &[String], reading: Reading) -> Found<'_> {
        if let Some((tree, is_damaged)) = &self.as_utf8
            && reading == Reading::Identity
            && T::KEYS_IGNORE_LABELS
            && let Ok(Some(value)) = sound(only, tree.values(path, reading), *is_damaged)
            && !self.is_ambiguous()
        {
            return Ok(Some(value));
        }
        sound(only, self.labelled.values(path, reading), self.is_damaged)
    }
}

/// A message in an undeclared character set may stand beside the value that is wanted.
fn sound<'a>(only: &Placeholder, values: Vec<Cow<'a, [u8]>>, is_damaged: bool) -> Found<'a> {
    match one(only, values)? {
        Some(value) if is_damaged && value.windows(3).any(|c| c == "\u{fffd}".as_bytes()) => {
            Err(unreadable(only, "it is not UTF-8, or not of the character set that is declared"))
        }
        found => Ok(found),
    }
}
