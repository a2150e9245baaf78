//! The result of a check that has not failed.

pub enum Finding {
    Fine(String),
    /// MemRezz works, but could work better.
    Note(String),
}
