//! Randomness that can change the order of events. A simulation seeds it, so that a run repeats.

use rand::distr::{Distribution, StandardUniform};

#[cfg(test)]
thread_local! {
    pub(crate) static SEEDED: std::cell::RefCell<Option<rand::rngs::StdRng>> =
        const { std::cell::RefCell::new(None) };
}

pub(crate) fn random<T>() -> T
where
    StandardUniform: Distribution<T>,
{
    #[cfg(test)]
    if let Some(value) = SEEDED.with_borrow_mut(|rng| rng.as_mut().map(rand::RngExt::random)) {
        return value;
    }
    rand::random()
}
