//! The ratio of two figures that were measured in the same rounds, and how sure it is.

use std::fmt;

use crate::report::{median, verdict};

pub(crate) const INCONCLUSIVE: &str = "inconclusive";

pub(crate) struct Ratio {
    pub median: f64,
    /// `None` with fewer than six rounds, which can't give one.
    interval: Option<(f64, f64)>,
}

impl Ratio {
    /// The interval is that of the sign test, which assumes nothing about the shape of the noise.
    pub(crate) fn of(each_round: impl IntoIterator<Item = f64>) -> Self {
        let mut all = Vec::from_iter(each_round);
        all.sort_by(f64::total_cmp);
        // The chance that at most `place` rounds fall below the true median.
        let (count, mut exactly, mut at_most) = (all.len(), 0.5_f64.powi(all.len() as i32), 0.0);
        let is_safe = |place: &usize| {
            at_most += exactly;
            exactly *= (count - place) as f64 / (place + 1) as f64;
            at_most <= 0.025
        };
        let place = (0..count).take_while(is_safe).last();
        Self { interval: place.map(|it| (all[it], all[count - 1 - it])), median: median(all) }
    }

    pub(crate) fn at_most(&self, bar: f64) -> &'static str {
        match self.interval {
            Some((low, high)) if high <= bar || low > bar => verdict(high <= bar),
            _ => INCONCLUSIVE,
        }
    }

    pub(crate) fn at_least(&self, bar: f64) -> &'static str {
        let interval = self.interval.map(|(low, high)| (-high, -low));
        Self { median: -self.median, interval }.at_most(-bar)
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.2}×", self.median)?;
        self.interval.map_or(Ok(()), |(low, high)| write!(f, " ({low:.2}-{high:.2})"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_inside_the_interval_is_neither_met_nor_missed() {
        let of = |rounds: u32| Ratio::of((1..=rounds).map(f64::from));
        assert_eq!(
            [5, 6, 9, 12].map(|it| of(it).interval),
            [None, Some((1., 6.)), Some((2., 8.)), Some((3., 10.))]
        );
        assert_eq!(
            [1.9, 7.9, 8.0].map(|bar| of(9).at_most(bar)),
            ["**missed**", INCONCLUSIVE, "met"]
        );
        assert_eq!(
            [2.0, 2.1, 8.1].map(|bar| of(9).at_least(bar)),
            ["met", INCONCLUSIVE, "**missed**"]
        );
        assert_eq!(of(5).at_most(100.0), INCONCLUSIVE);
    }
}
