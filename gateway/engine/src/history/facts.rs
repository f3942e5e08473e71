//! An event's facts, each a name and a value. Every order has several, so they share one string.

#[derive(Clone, PartialEq)]
pub struct Facts {
    text: String,
    /// Where each name ends in `text`, and where its value does.
    ends: Vec<[u32; 2]>,
}

impl Default for Facts {
    /// With room for those of a usual request.
    fn default() -> Self {
        Self { text: String::with_capacity(192), ends: Vec::with_capacity(8) }
    }
}

impl Facts {
    pub(super) fn push(&mut self, name: &str, value: &str) {
        self.ends.push([name, value].map(|part| {
            self.text.push_str(part);
            self.text.len() as u32
        }));
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> + Clone {
        let mut start = 0;
        self.ends.iter().map(move |ends| {
            let [name, value] = ends
                .map(|end| &self.text[std::mem::replace(&mut start, end as usize)..end as usize]);
            (name, value)
        })
    }
}
