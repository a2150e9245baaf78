//! Whether the target reads its input. The input file's access time tells, even of `mmap`.

use crate::choice::Behaviour;
use crate::client::Client;
use anyhow::Result;
use std::fs::{self, File, FileTimes};
use std::io::Read;
use std::path::Path;
use std::time::{Duration, SystemTime};

const MAX_SEEDS: usize = 4;
/// A target may turn down a file for its size alone.
const PROBE_SIZES: [usize; 3] = [1, 64, 4096];

pub fn check(
    client: &mut Client,
    survivors: &[Vec<u8>],
    timeout: Duration,
) -> Result<Option<String>> {
    let path = client.input_path();
    // A harness gets its input from memory.
    if client.hello().can_persist != 0 || forget_reads(&path).is_err() {
        return Ok(None);
    }
    let probes = PROBE_SIZES.map(|size| vec![b'A'; size]);
    let mut first: Option<Behaviour> = None;
    for input in survivors.iter().take(MAX_SEEDS).chain(&probes) {
        let behaviour = Behaviour::observe(client, input, timeout)?;
        let differs = |first: &Behaviour| !first.run.differing_edges(&behaviour.run).is_empty();
        if !is_unread(&path) || behaviour.failure.is_some() || first.as_ref().is_some_and(differs) {
            return Ok(None);
        }
        first.get_or_insert(behaviour);
    }
    Ok(notes_reads(&path).then(|| advice(client)))
}

fn forget_reads(path: &Path) -> std::io::Result<()> {
    File::open(path)?.set_times(FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH))
}

fn is_unread(path: &Path) -> bool {
    let accessed = fs::metadata(path).and_then(|file| file.accessed());
    accessed.is_ok_and(|time| time == SystemTime::UNIX_EPOCH)
}

/// False where access times are not kept, or where the target takes its input from memory and so
/// the file stays empty.
fn notes_reads(path: &Path) -> bool {
    File::open(path).and_then(|mut file| file.read_exact(&mut [0])).is_ok() && !is_unread(path)
}

fn advice(client: &Client) -> String {
    let target = client.target();
    let remedy = match target.fixed_input_file() {
        _ if target.reads_stdin() => {
            "it never reads stdin. If it takes a file, put @@ where the file's name goes".to_owned()
        }
        Some(file) => format!("it never reads {}. Check the path after -f", file.display()),
        None => {
            "it never reads the file at @@. Check its arguments; if it reads stdin, leave out @@"
                .to_owned()
        }
    };
    format!("the target ignores its input: {remedy}. MEMREZZ_DEBUG=1 shows what it prints")
}
