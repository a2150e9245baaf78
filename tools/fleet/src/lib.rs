//! `memrezz fleet`: a campaign's part among its hosts.
//!
//! Hosts meet in a *store* of named objects: a bucket, a folder, or a folder that a listening host
//! serves over a *link*. An *exchange* keeps one campaign in step with one store.

mod command;
mod exchange;
mod identity;
mod layout;
mod link;
mod marker;
mod mirror;
mod note;
mod pack;
mod rounds;
mod store;

pub use command::{Args, run};
pub use mirror::{Extent, Mirror, mirror_if_store};
