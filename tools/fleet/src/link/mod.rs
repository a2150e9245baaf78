//! `--listen` and `--connect`: one host serves a store to the others, who must have its key.

mod client;
mod key;
mod server;
mod wire;

pub use client::Client;
pub use key::Key;
pub use server::Server;
