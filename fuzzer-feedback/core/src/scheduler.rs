//! Deals out a campaign's time to its stages and signals, by what each has lately found for its cost.
//!
//! Each kind of work opens an [`Account`], which is paid its share of the time that passes. The
//! work runs while the account [allows](Scheduler::allows) it and is then charged, so it may
//! overdraw. Whatever time is left goes to plain mutation, which needs no account.
//!
//! A *find* is an input with a new edge or hit count, or a new crash, each with its [`worth`]. New
//! loads and stores are only means to those, and would pay for their own flood. Times are in
//! nanoseconds since the campaign began, on any clock.

pub const MILLISECOND: u64 = 1_000_000;

pub mod worth {
    pub const HIT_COUNT: f64 = 0.25;
    pub const EDGE: f64 = 1.0;
    pub const CRASH: f64 = 10.0;
}

/// Results can multiply or divide a share by this much, so no work is starved of the chance to pay.
const REACH: f64 = 2.0;
/// Work that had all the time would leave nothing else the chance to end a stall.
const MOST_SHARE: f64 = 0.95;
/// Added to the finds that an account has made and to those expected of it, so that a few made or
/// missed by chance move no share.
const PRIOR_FINDS: f64 = 4.0;
/// What is left of a fading share, so that the work can still prove itself.
const FADED: f64 = 0.2;
/// Accounts are paid no more often, so that the scheduler can be told of every run.
const PAY_INTERVAL: u64 = MILLISECOND / 4;

#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// While it finds as much for its cost as the campaign does as a whole.
    share: f64,
    stalled_share: f64,
    reach: f64,
    /// What it may spend at once, so that the start of a campaign need not wait.
    advance: u64,
    /// Work that finds nothing in a stall loses that share once it has cost about this much.
    patience: f64,
    /// Added to the share, and lost as the work costs `patience` without a hit.
    trial_share: f64,
    fades: bool,
    earns_only_by_surplus: bool,
}

impl Terms {
    /// For work that is there to find something.
    pub const fn by_results(share: f64, advance: u64) -> Self {
        Self {
            share,
            stalled_share: share,
            reach: REACH,
            advance,
            patience: f64::INFINITY,
            trial_share: 0.0,
            fades: false,
            earns_only_by_surplus: false,
        }
    }

    /// For work that guards a verdict, or whose share the user has chosen.
    pub const fn fixed(share: f64, advance: u64) -> Self {
        Self { reach: 1.0, ..Self::by_results(share, advance) }
    }

    /// Results multiply or divide the share by up to `reach`.
    pub const fn within(self, reach: f64) -> Self {
        Self { reach, ..self }
    }

    /// Only the finds beyond those that the campaign makes in the same time count. For work that is
    /// there to find what mutation cannot, and whose entries and slow runs burden the rest. It
    /// loses the benefit of the doubt with its patience.
    pub const fn for_surplus(self) -> Self {
        Self { earns_only_by_surplus: true, ..self }
    }

    pub const fn with_patience(self, patience: u64) -> Self {
        Self { patience: patience as f64, ..self }
    }

    /// In a stall, it loses most of its usual share too with its patience. Results cannot do that:
    /// where nothing finds anything, all work is as good as the rest.
    pub const fn fading(self) -> Self {
        Self { fades: true, ..self }
    }

    /// For work that is there to find crashes or keywords. Such hits are too rare for a rate to say much.
    pub const fn on_trial(self, trial_share: f64) -> Self {
        Self { trial_share, ..self }
    }

    /// The share grows towards `stalled_share` as the last new edge recedes.
    pub const fn when_stalled(self, stalled_share: f64) -> Self {
        Self { stalled_share, ..self }
    }

    fn goes_by_results(&self) -> bool {
        self.reach > 1.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Account(usize);

struct Balance {
    terms: Terms,
    left: f64,
    /// Both are weighted by [`Scheduler::weight`].
    cost: f64,
    finds: f64,
    spent: u64,
    spent_at_last_find: u64,
    spent_at_last_hit: u64,
}

#[derive(Default)]
pub struct Scheduler {
    balances: Vec<Balance>,
    now: u64,
    last_edge: u64,
    finds: f64,
    weighted_finds: f64,
}

impl Scheduler {
    pub fn open(&mut self, terms: Terms) -> Account {
        let left = terms.advance as f64;
        self.balances.push(Balance {
            terms,
            left,
            cost: 0.0,
            finds: 0.0,
            spent: 0,
            spent_at_last_find: 0,
            spent_at_last_hit: 0,
        });
        Account(self.balances.len() - 1)
    }

    pub fn revise(&mut self, account: Account, terms: Terms) {
        self.balances[account.0].terms = terms;
    }

    /// Pays every account for the time up to `now`.
    pub fn advance_to(&mut self, now: u64) {
        if now >= self.now + PAY_INTERVAL {
            let passed = (now - std::mem::replace(&mut self.now, now)) as f64;
            for index in 0..self.balances.len() {
                self.balances[index].left += self.share(Account(index)) * passed;
            }
        }
    }

    pub fn now(&self) -> u64 {
        self.now
    }

    pub fn left(&self, account: Account) -> u64 {
        self.balances[account.0].left as u64
    }

    pub fn allows(&self, account: Account) -> bool {
        self.left(account) > 0
    }

    pub fn charge(&mut self, account: Account, cost: u64) {
        let (weight, balance) = (self.weight(), &mut self.balances[account.0]);
        balance.left -= cost as f64;
        balance.cost += weight * cost as f64;
        balance.spent += cost;
    }

    pub fn spent(&self, account: Account) -> u64 {
        self.balances[account.0].spent
    }

    /// For work that has nothing to do. What it saved would later hold up all else in one burst.
    pub fn forfeit(&mut self, account: Account) {
        let balance = &mut self.balances[account.0];
        balance.left = balance.left.min(balance.terms.advance as f64);
    }

    /// For the end of loading, which takes long with a large corpus and looks like a stall. Work with
    /// a fixed share keeps its savings, since the corpus has given it a backlog.
    pub fn forfeit_searches(&mut self) {
        for index in 0..self.balances.len() {
            if self.balances[index].terms.goes_by_results() {
                self.forfeit(Account(index));
            }
        }
    }

    /// Several accounts may have a part in one find.
    pub fn credit(&mut self, account: Account, finds: f64) {
        let (weight, balance) = (self.weight(), &mut self.balances[account.0]);
        balance.finds += weight * finds;
        if finds >= worth::EDGE {
            balance.spent_at_last_find = balance.spent;
        }
    }

    /// Starts the account's trial again.
    pub fn credit_hit(&mut self, account: Account) {
        let balance = &mut self.balances[account.0];
        balance.spent_at_last_hit = balance.spent;
    }

    /// For every find of the campaign, whichever accounts are credited with it.
    pub fn note_find(&mut self, worth: f64) {
        self.finds += worth;
        self.weighted_finds += self.weight() * worth;
    }

    pub fn finds(&self) -> f64 {
        self.finds
    }

    /// Ends a stall.
    pub fn note_new_edge(&mut self) {
        self.last_edge = self.now;
    }

    /// The part of the campaign that has passed since the last new edge.
    pub fn stall(&self) -> f64 {
        (self.now - self.last_edge) as f64 / self.now.max(1) as f64
    }

    /// The part of the time that the account is being paid now.
    pub fn share(&self, account: Account) -> f64 {
        let Balance { terms, cost, finds, spent, spent_at_last_find, spent_at_last_hit, .. } =
            &self.balances[account.0];
        let hope_since = |then: &u64| (1.0 + (spent - then) as f64 / terms.patience).powi(-2);
        let hope = hope_since(spent_at_last_find);
        let kept =
            if terms.fades { (1.0 - self.stall()).powi(2).max(hope).max(FADED) } else { 1.0 };
        // Cubed, since the edges of a real program often pause for a while.
        let rise = (terms.stalled_share - terms.share) * self.stall().powi(3) * hope;
        let usual = terms.share * kept + rise;
        let weighted_time = self.weight() * self.now.max(1) as f64 / 3.0;
        let expected = self.weighted_finds * cost / weighted_time;
        let prior = PRIOR_FINDS * self.weight();
        let par = if terms.earns_only_by_surplus { expected + prior * (1.0 - hope) } else { 0.0 };
        let merit = (finds - par + prior) / (expected + prior);
        let earned = usual * merit.clamp(terms.reach.recip(), terms.reach);
        (earned + terms.trial_share * hope_since(spent_at_last_hit)).min(MOST_SHARE)
    }

    /// What happens now counts for this much. So "lately" suits a minute and a month alike: the
    /// last fifth of a campaign weighs as much as all before it.
    fn weight(&self) -> f64 {
        (self.now.max(1) as f64).powi(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEARCH: Terms = Terms::by_results(0.1, 0);

    /// Takes `steps` of a millisecond, and returns the part of them that `account` got. Its work,
    /// and the rest, each make a find every so many of their own steps.
    fn simulate(scheduler: &mut Scheduler, account: Account, steps: u64, every: [u64; 2]) -> f64 {
        let mut taken = [0; 2];
        for _ in 0..steps {
            let is_own = scheduler.allows(account);
            let side = usize::from(!is_own);
            taken[side] += 1;
            scheduler.advance_to(scheduler.now + MILLISECOND);
            scheduler.charge(account, if is_own { MILLISECOND } else { 0 });
            if taken[side] % every[side] == 0 {
                scheduler.note_find(worth::EDGE);
                scheduler.note_new_edge();
                scheduler.credit(account, is_own.into());
            }
        }
        taken[0] as f64 / steps as f64
    }

    fn percent(terms: Terms, every: [u64; 2]) -> f64 {
        let mut scheduler = Scheduler::default();
        let account = scheduler.open(terms);
        simulate(&mut scheduler, account, 10_000, every);
        (100.0 * simulate(&mut scheduler, account, 10_000, every)).round()
    }

    #[test]
    fn a_share_follows_the_finds_for_the_cost_within_its_reach() {
        let cases = [[10, 10], [1, 100], [u64::MAX, 10], [u64::MAX; 2]];
        assert_eq!(cases.map(|every| percent(SEARCH, every)), [10.0, 20.0, 5.0, 10.0]);
        assert_eq!(cases.map(|every| percent(Terms::fixed(0.1, 0), every)), [10.0; 4]);
    }

    #[test]
    fn work_that_is_paid_for_its_surplus_must_beat_the_rest() {
        let cases = [[10, 10], [1, 100], [u64::MAX; 2]];
        assert_eq!(cases.map(|every| percent(SEARCH.for_surplus(), every)), [5.0, 20.0, 10.0]);
    }

    #[test]
    fn work_for_a_surplus_that_finds_nothing_loses_its_share_even_in_a_stall() {
        let terms = SEARCH.for_surplus().with_patience(10 * MILLISECOND);
        assert_eq!(percent(terms, [u64::MAX; 2]), 5.0);
    }

    #[test]
    fn old_finds_stop_paying() {
        let mut scheduler = Scheduler::default();
        let account = scheduler.open(SEARCH);
        assert!(simulate(&mut scheduler, account, 1000, [1, 100]) > 0.18);
        simulate(&mut scheduler, account, 9000, [u64::MAX, 10]);
        assert_eq!(scheduler.share(account), 0.05);
    }

    #[test]
    fn a_signal_yields_while_edges_come_and_takes_over_when_they_stall() {
        let terms = Terms::by_results(0.04, 0).when_stalled(1.0);
        assert_eq!([[u64::MAX, 10], [u64::MAX; 2]].map(|it| percent(terms, it)), [2.0, 95.0]);
    }

    #[test]
    fn work_that_finds_nothing_in_a_stall_goes_back_to_its_usual_share() {
        let terms = Terms::by_results(0.04, 0).when_stalled(1.0).with_patience(10 * MILLISECOND);
        assert_eq!(percent(terms, [u64::MAX; 2]), 4.0);
    }

    #[test]
    fn a_fading_share_shrinks_only_in_a_stall() {
        let terms = Terms::fixed(0.1, 0).with_patience(10 * MILLISECOND).fading();
        assert_eq!([[u64::MAX, 10], [u64::MAX; 2]].map(|it| percent(terms, it)), [10.0, 2.0]);
    }

    #[test]
    fn a_trial_fades_with_its_cost_and_a_hit_starts_it_again() {
        let mut scheduler = Scheduler::default();
        let account = scheduler.open(Terms::fixed(0.0, 0).on_trial(0.4).with_patience(MILLISECOND));
        scheduler.charge(account, MILLISECOND);
        assert_eq!(scheduler.share(account), 0.1);
        scheduler.credit_hit(account);
        assert_eq!(scheduler.share(account), 0.4);
    }

    #[test]
    fn idle_work_saves_no_more_than_its_advance() {
        let mut scheduler = Scheduler::default();
        let account = scheduler.open(Terms::fixed(0.5, MILLISECOND));
        scheduler.advance_to(100 * MILLISECOND);
        assert_eq!(scheduler.left(account), 51 * MILLISECOND);
        scheduler.forfeit(account);
        assert_eq!(scheduler.left(account), MILLISECOND);
    }

    #[test]
    fn only_a_fixed_share_keeps_what_it_saved_while_the_corpus_was_loaded() {
        let mut scheduler = Scheduler::default();
        let search = Terms::by_results(0.01, MILLISECOND).when_stalled(0.5);
        let accounts = [search, Terms::fixed(0.5, MILLISECOND)].map(|it| scheduler.open(it));
        scheduler.advance_to(100 * MILLISECOND);
        scheduler.forfeit_searches();
        assert_eq!(accounts.map(|it| scheduler.left(it) / MILLISECOND), [1, 51]);
    }

    #[test]
    fn an_overdraft_is_paid_off_before_more_is_allowed() {
        let mut scheduler = Scheduler::default();
        let account = scheduler.open(Terms::fixed(0.1, MILLISECOND));
        assert!(scheduler.allows(account));
        scheduler.charge(account, 11 * MILLISECOND);
        let allows_at = |milliseconds: u64| {
            scheduler.advance_to(milliseconds * MILLISECOND);
            scheduler.allows(account)
        };
        assert_eq!([99, 101].map(allows_at), [false, true]);
    }
}
