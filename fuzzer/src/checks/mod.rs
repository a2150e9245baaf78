//! Start-up checks, for mistakes that let a campaign run but find nothing.

mod input_use;
mod libraries;
mod stability;

use crate::client::Client;
use crate::loaded;
use anyhow::Result;
use std::time::Duration;

/// Each says what is wrong and what to do. The target finishes each of `survivors`.
pub fn warnings(
    client: &mut Client,
    survivors: &[Vec<u8>],
    timeout: Duration,
) -> Result<Vec<String>> {
    let mut warnings = libraries::check(&client.target().program, &loaded::files(client));
    warnings.extend(input_use::check(client, survivors, timeout)?);
    warnings.extend(stability::check(client, survivors, timeout)?);
    Ok(warnings)
}
