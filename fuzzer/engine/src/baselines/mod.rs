//! What the papers do, kept for comparison. A campaign uses it only when asked to.

pub mod switching;
