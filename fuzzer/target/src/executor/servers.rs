//! The servers of one target, and which of them takes a request.
//!
//! The first is suspended before `main`. With a late start, it is left only the runs that must see
//! the whole program.

use super::interface::{ExecutorKind, Request};
use super::launch::Launcher;
use super::server::Server;
use super::shared::Shared;
use crate::memory::resident_bytes;
use anyhow::Result;
use memrezz_abi::channel::{Channel, LateStart, flags, start};
use std::time::Duration;

/// Deep checks slow start-up down too.
const START_UP_SLOWDOWN: u32 = 20;
const LONGEST_START_UP: Duration = Duration::from_secs(60);

pub struct Started {
    pub server: Server,
    /// What start-up has made resident.
    pub bytes: u64,
}

impl Started {
    fn launch(launcher: &mut Launcher, channel: &mut Shared<Channel>, start: u32) -> Result<Self> {
        let server = launcher.launch(channel, start)?;
        Ok(Self { bytes: resident_bytes(server.pid()), server })
    }
}

/// Who takes a request, and on what terms.
pub struct Route<'a> {
    pub to: &'a mut Started,
    pub start: usize,
    pub added_flags: u32,
    pub added_time: Duration,
}

pub struct Servers {
    pub first: Started,
    /// For runs that do not log, and for those that do. Each is started when it is needed.
    late: [Option<Started>; 2],
    /// `Some` while snapshots are to start late.
    late_start: Option<LateStart>,
    last: u32,
}

impl Servers {
    pub fn launch(launcher: &mut Launcher, channel: &mut Shared<Channel>) -> Result<Self> {
        let first = Started::launch(launcher, channel, start::USUAL)?;
        Ok(Self { first, late: [None, None], late_start: None, last: start::USUAL })
    }

    pub fn restart(
        &mut self,
        launcher: &mut Launcher,
        channel: &mut Shared<Channel>,
    ) -> Result<()> {
        self.late = [None, None];
        self.first.server.stop();
        self.first = Started::launch(launcher, channel, start::USUAL)?;
        Ok(())
    }

    pub fn kill(&mut self) {
        self.late.iter_mut().flatten().chain([&mut self.first]).for_each(|it| it.server.kill());
    }

    pub fn late_start(&self, kind: ExecutorKind) -> Option<LateStart> {
        self.late_start.filter(|_| kind == ExecutorKind::Snapshot)
    }

    pub fn start_late(
        &mut self,
        launcher: &mut Launcher,
        channel: &mut Shared<Channel>,
    ) -> Result<()> {
        self.late = [Some(Started::launch(launcher, channel, start::LATE)?), None];
        self.late_start = Some(channel.late_start);
        Ok(())
    }

    pub fn give_up_late_start(&mut self) {
        (self.late, self.late_start) = ([None, None], None);
    }

    pub fn route(
        &mut self,
        Request { flags, samples_hangs, .. }: Request,
        launcher: &mut Launcher,
        channel: &mut Shared<Channel>,
    ) -> Route<'_> {
        let late_start = self.late_start(launcher.kind);
        let logs = flags & flags::LOGS != 0;
        let (late, mut start) =
            (usize::from(logs), if logs { start::LATE_LOGGING } else { start::LATE });
        // A hang must not be the late start's own doing.
        if late_start.is_none() || samples_hangs || flags & (flags::DEEP | flags::OWN_PROCESS) != 0
        {
            start = start::USUAL;
        } else if self.late[late].is_none() {
            self.late[late] = Started::launch(launcher, channel, start).ok();
            if self.late[late].is_none() {
                self.give_up_late_start();
                start = start::USUAL;
            }
        }
        let is_other = std::mem::replace(&mut self.last, start) != start;
        let skipped = Duration::from_nanos(self.late_start.map_or(0, |it| it.nanoseconds));
        let (to, added_time) = match &mut self.late[late] {
            Some(late) if start != start::USUAL => (late, Duration::ZERO),
            _ => (&mut self.first, START_UP_SLOWDOWN * skipped.min(LONGEST_START_UP)),
        };
        let added_flags = if is_other { flags::AFTER_ANOTHER } else { 0 };
        Route { to, start: start as usize, added_flags, added_time }
    }
}
