//! What a plugin writes to the log during one call.

const MAX_LINES: usize = 32;
pub(super) const MAX_LINE: usize = 2 << 10;

#[derive(Clone, Copy)]
pub(super) enum Level {
    Info,
    Warn,
    Error,
}

#[derive(Default)]
pub(super) struct Log {
    lines: Vec<(Level, String)>,
    /// The message of a panic, which says more than the trap that follows it.
    pub panic: Option<String>,
}

impl Log {
    pub(super) fn push(&mut self, level: Level, text: &str) {
        if self.lines.len() < MAX_LINES {
            self.lines.push((level, cut(text)));
        }
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(|(_, text)| text.as_str())
    }

    pub(super) fn emit(&self, plugin: &str, request_id: &str) {
        for (level, text) in &self.lines {
            match level {
                Level::Info => tracing::info!(plugin, request_id, text, "plugin log"),
                Level::Warn => tracing::warn!(plugin, request_id, text, "plugin log"),
                Level::Error => tracing::error!(plugin, request_id, text, "plugin log"),
            }
        }
    }
}

/// As much of a plugin's text as the log takes.
pub(super) fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LINE)].into()
}
