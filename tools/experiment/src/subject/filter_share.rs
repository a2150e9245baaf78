//! How much the static filter removes, from what `MEMREZZ_STATS=1` leaves in a build's logs.

/// The percentage of all accesses that are not logged. `None` if the logs have no statistics.
pub fn percent(logs: &str) -> Option<f64> {
    let (mut logged, mut removed) = (0.0, 0.0);
    for line in logs.lines().filter_map(|line| line.strip_prefix("  logged ")) {
        let numbers: Vec<f64> = line.split([' ', ';']).flat_map(str::parse).collect();
        if let [kept, constant, repeated, _without_feedback] = numbers[..] {
            logged += kept;
            removed += constant + repeated;
        }
    }
    (logged + removed > 0.0).then(|| 100.0 * removed / (logged + removed))
}
