//! Makes new inputs from old ones.

mod dictionary;
mod edits;
mod havoc;
mod input_to_state;
mod tried;

pub use dictionary::Dictionary;
pub use edits::Material;
pub use havoc::{Havoc, LengthLimit};
pub use input_to_state::{Plan, Planner};
pub use tried::TriedInputs;
