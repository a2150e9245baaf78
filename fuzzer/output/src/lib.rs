//! The one owner of a campaign's output folder: its layout, its files' names and their formats.
//!
//! An [`Output`] holds [`bugs`] and [`Instance`]s. Anybody may read an instance, also one of AFL++;
//! only its own campaign writes to it, through an [`InstanceWriter`].

pub mod bugs;
pub mod closest_sites;
mod files;
pub mod finder;
mod folder;
pub mod history;
mod inbox;
mod instance;
mod invocation;
pub mod names;
mod saved_state;
pub mod signals;
pub mod stats;
pub mod status;
mod writer;

pub use files::create_folder;
pub use folder::{Output, is_instance_name};
pub use inbox::Inbox;
pub use instance::{FIGURE_FILES, Instance, Subfolder};
pub use invocation::Invocation;
pub use saved_state::SavedState;
pub use writer::InstanceWriter;
