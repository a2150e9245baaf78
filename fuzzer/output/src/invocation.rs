//! `target.json`: how an instance last ran its target, so that a tool can run it in the same way.

use anyhow::Result;
use memrezz_target::{Limits, MemoryLimit, Target};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(crate) const FILE_NAME: &str = "target.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Invocation {
    version: u32,
    pub folder: PathBuf,
    pub program: PathBuf,
    args: Vec<String>,
    input_file: Option<PathBuf>,
    input_extension: Option<String>,
    library_path: Option<PathBuf>,
    uses_socket: bool,
    megabytes: u32,
    pub limits: Limits,
    /// The program's inode, size and time in nanoseconds.
    stamp: Option<[i64; 4]>,
}

impl Invocation {
    /// `None` if a path or an argument is not UTF-8.
    pub fn to_json(target: &Target, limits: Limits) -> Option<Vec<u8>> {
        let own = Self {
            version: VERSION,
            folder: std::env::current_dir().ok()?,
            program: target.program.clone(),
            args: target
                .args
                .iter()
                .map(|it| it.to_str().map(String::from))
                .collect::<Option<_>>()?,
            input_file: target.input_file.clone(),
            input_extension: target.input_extension.clone(),
            library_path: target.library_path.clone().map(PathBuf::from),
            uses_socket: target.uses_socket,
            megabytes: target.memory_limit.0,
            limits,
            stamp: stamp(&target.program),
        };
        serde_json::to_vec_pretty(&own).ok()
    }

    pub(crate) fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(|it: &Self| it.version == VERSION)
    }

    /// A folder from another machine cannot make this true.
    pub fn is_of_present_build(&self) -> bool {
        self.stamp.is_some() && self.stamp == stamp(&self.program)
    }

    /// With another command line, unless that is empty.
    pub fn target(&self, command: &[OsString]) -> Result<Target> {
        let mut target = match command {
            [] => {
                let own = [self.program.clone().into()]
                    .into_iter()
                    .chain(self.args.iter().map(OsString::from));
                let library_path = self.library_path.clone().map(OsString::from);
                Target { library_path, ..Target::new(&own.collect::<Vec<_>>())? }
            }
            _ => Target::new(command)?,
        };
        (target.input_file, target.input_extension) =
            (self.input_file.clone(), self.input_extension.clone());
        target.memory_limit = MemoryLimit(self.megabytes);
        target.use_socket_if(self.uses_socket).and(Ok(target))
    }
}

fn stamp(program: &Path) -> Option<[i64; 4]> {
    let file = program.metadata().ok()?;
    Some([file.ino() as i64, file.len() as i64, file.mtime(), file.mtime_nsec()])
}
