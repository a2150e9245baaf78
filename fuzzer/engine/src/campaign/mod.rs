//! One instance's campaign. Each file here is one of its steps.

mod accompanying;
mod comparing;
mod entry;
mod failures;
mod importing;
mod keeping;
mod lightening;
mod rechecking;
mod replaying;
mod reporting;
mod screening;
mod seeding;
mod switching;
mod trimming;
mod turn;

use crate::client::{Client, Executor, Settings, Shared};
use crate::companions::Companions;
use crate::confirmer::Confirmer;
use crate::cost::{Allowance, Clock};
use crate::events::Events;
use crate::executor::ChannelExecutor;
use crate::inputs::Listing;
use crate::logging::Logging;
use crate::mutate::{Dictionary, Havoc, LengthLimit, Patcher, TriedInputs};
use crate::options::Options;
use crate::output::InstanceFolder;
use crate::peers::Peers;
use crate::programs::{Programs, TARGET};
use crate::saved_state::SavedState;
use crate::schedule::Schedule;
use crate::stats::Totals;
use crate::switching::Builds;
use crate::{checks, choice, cores, stop};
use anyhow::{Result, ensure};
use entry::Entry;
use failures::Failures;
use libafl::corpus::InMemoryCorpus;
use libafl::fuzzer::{HasFeedback, NopInputFilter, StdFuzzer};
use libafl::inputs::{BytesInput, BytesInputConverter};
use libafl::schedulers::QueueScheduler;
use libafl::state::StdState;
use libafl_bolts::rands::StdRand;
use memrezz_abi::module::Feedback;
use memrezz_abi::seen::SeenFeatures;
use memrezz_abi::signal::Signals;
use memrezz_fuzzer_feedback::libafl_face::NoveltyFeedback;
use memrezz_fuzzer_feedback::{FeatureSet, Strategy};
use rechecking::Rechecks;
use replaying::Replays;
use reporting::Reports;
use std::time::Instant;

type Corpus = InMemoryCorpus<BytesInput>;
type State = StdState<Corpus, BytesInput, StdRand, Corpus>;
/// LibAFL evaluates and stores inputs. Its scheduler is never asked: [`Schedule`] takes an entry
/// only once it has been calibrated.
type Fuzzer = StdFuzzer<
    QueueScheduler,
    NoveltyFeedback<Shared<SeenFeatures>>,
    BytesInputConverter,
    NopInputFilter,
    (),
>;

pub struct Assignment<'a> {
    pub options: &'a Options,
    pub programs: &'a Programs,
    pub seeds: &'a Listing,
    pub dictionary: &'a Dictionary,
    pub events: Events,
}

struct Campaign<'a> {
    options: &'a Options,
    programs: &'a Programs,
    events: &'a Events,
    folder: InstanceFolder,

    state: State,
    fuzzer: Fuzzer,
    executor: ChannelExecutor,
    builds: Builds,
    companions: Option<Companions>,
    /// By corpus id.
    entries: Vec<Entry>,
    schedule: Schedule,
    logging: Logging,
    build: Feedback,
    /// How many times their due the last turns took.
    recent_overrun: f64,

    havoc: Havoc<State>,
    dictionary: Dictionary,
    length_limit: LengthLimit,
    patcher: Patcher,
    tried: TriedInputs,
    trimming: Allowance,
    comparing: Allowance,

    failures: Failures<'a>,
    rechecks: Rechecks,
    replays: Replays,
    peers: Peers<'a>,
    next_import: Instant,
    totals: Totals,
    reports: Reports,
}

/// Returns when the campaign has been asked to stop, or has made its runs.
pub fn run(assignment: Assignment) -> Result<()> {
    let Assignment { options, programs, events, .. } = &assignment;
    // Triage starts first, so that it is not bound to the campaign's core.
    let confirmer = Confirmer::start(options, programs, events);
    let core = cores::bind_to_free_core();
    if core.is_none() {
        events.note("no core is free, so this instance is not bound to one and will be slower");
    }
    let result = Campaign::start(&assignment, &confirmer, core.as_ref().map(|core| core.number))
        .and_then(|mut campaign| {
            let result = campaign.load(assignment.seeds).and_then(|()| campaign.fuzz());
            campaign.reports.stop_clock();
            let result = result.and_then(|()| campaign.finish_replays());
            let result = result.and_then(|()| campaign.finish_companions());
            result.and_then(|()| campaign.collect_verdicts()).and(campaign.report_finally())
        });
    result.and(confirmer.finish())
}

impl<'a> Campaign<'a> {
    /// The output folder is not touched until the target has shown that it can run.
    fn start(
        assignment: &'a Assignment,
        confirmer: &'a Confirmer,
        core: Option<usize>,
    ) -> Result<Self> {
        let Assignment { options, programs, events, .. } = assignment;
        let strategy = &options.strategies[events.instance % options.strategies.len()];
        let seen = Shared::zeroed()?;
        let (client, survivors) = start_target(assignment, &seen)?;
        let builds = Builds::start(options, programs, &client, &seen, survivors)?;
        let companions = Companions::start(options, programs, &client, events)?;
        let build = feedback_of(&client, strategy, events)?;
        let folder = InstanceFolder::open(options, events.instance)?;
        programs.save_for_replays(&folder)?;
        let saved =
            if options.resumes() { folder.load_state()? } else { Some(SavedState::default()) };
        let saved = saved.unwrap_or_else(|| {
            events.note("the saved state is missing or damaged, so the counters start from zero");
            SavedState::default()
        });

        let mut dictionary = assignment.dictionary.clone();
        dictionary.add_compiled(client.hello().dictionary.as_slice());
        let logging = Logging::new(strategy, build);
        let clock = Clock::new(options.is_repeatable());
        let seed = options.seed.map(|seed| seed.wrapping_add(events.instance as u64));
        let rand = seed.map_or_else(StdRand::new, StdRand::with_seed);
        let reports = Reports::new(core, &client);
        let mut feedback = NoveltyFeedback::new(FeatureSet::new(seen, strategy.clone()));
        Ok(Self {
            options,
            programs,
            builds,
            companions,
            events,
            folder,
            state: StdState::new(rand, Corpus::new(), Corpus::new(), &mut feedback, &mut ())?,
            fuzzer: StdFuzzer::new(QueueScheduler::new(), feedback, ()),
            executor: ChannelExecutor::new(client, clock, options.timeout.limit),
            entries: Vec::new(),
            schedule: Schedule::new(strategy.uses(Signals::EDGE)),
            logging,
            build,
            recent_overrun: 1.0,
            havoc: Havoc::new(),
            dictionary,
            length_limit: LengthLimit::new(options.max_len),
            patcher: Patcher::new(),
            tried: TriedInputs::new(),
            trimming: trimming::ALLOWANCE,
            comparing: comparing::ALLOWANCE,
            failures: Failures::new(confirmer),
            rechecks: Rechecks::default(),
            replays: Replays::new(),
            peers: Peers::new(options, options.instance_name(events.instance), saved.peers),
            next_import: Instant::now(),
            reports,
            totals: saved.totals,
        })
    }

    fn fuzz(&mut self) -> Result<()> {
        self.run_companions_if_due()?;
        while !self.is_over() {
            self.replay_if_due()?;
            self.import_if_due()?;
            self.take_turn()?;
            self.run_companions_if_due()?;
            self.switch_if_due()?;
            self.collect_verdicts()?;
            self.recheck_if_due()?;
            self.report_if_due()?;
        }
        self.note_unchecked_entries();
        Ok(())
    }

    fn runs_left(&self) -> u64 {
        self.options.runs.map_or(u64::MAX, |runs| runs.saturating_sub(self.executor.runs))
    }

    fn is_over(&self) -> bool {
        stop::is_requested() || self.runs_left() == 0
    }

    fn now(&self) -> u64 {
        self.executor.clock.now()
    }

    fn feature_set(&self) -> &FeatureSet<Shared<SeenFeatures>> {
        &self.fuzzer.feedback().feature_set
    }
}

/// Starts the target, sees that it survives some input, and settles on an executor. Returns
/// those inputs too.
fn start_target(
    assignment: &Assignment,
    seen: &Shared<SeenFeatures>,
) -> Result<(Client, Vec<Vec<u8>>)> {
    let Assignment { options, programs, seeds, events, .. } = assignment;
    let executor = options.executor.fixed().unwrap_or(Executor::Fork);
    let mut client = Client::start(&programs.builds()[TARGET], Settings::new(executor), seen)?;
    options.executor.check(&client)?;
    let survivors = seeding::find_survivors(&mut client, options, seeds, events.instance)?;
    if !options.run.allow_untested {
        programs.ensure_tested(&survivors, options.timeout.limit)?;
        if programs.builds()[TARGET].input_file.is_some() {
            client.restart(executor)?;
        }
    }
    let reason = match options.executor.fixed() {
        Some(_) => "as asked".to_owned(),
        None => choice::choose(
            &mut client,
            &survivors,
            options.timeout.limit,
            !options.is_repeatable(),
        )?,
    };
    events.note(format!("using the {} executor: {reason}", client.executor().name()));
    if events.instance == 0
        && let Some(warning) =
            checks::stability::check(&mut client, &survivors, options.timeout.limit)?
    {
        events.note(format!("warning: {warning}"));
    }
    Ok((client, survivors))
}

fn feedback_of(client: &Client, strategy: &Strategy, events: &Events) -> Result<Feedback> {
    let build = client.feedback();
    if build == Feedback::None && strategy.log_flags() != 0 {
        let how = if client.is_afl_build() {
            "by AFL++'s compiler"
        } else {
            "with MEMREZZ_FEEDBACK=none"
        };
        let cause = format!("{} was built {how}", client.target().program.display());
        ensure!(
            strategy.accepts(Signals::EDGE),
            "{cause}, so the strategy {strategy} can never hold; rebuild it, or use --strategy e"
        );
        events.note_once(format!("{cause}, so only edges guide this campaign"));
    }
    Ok(build)
}
