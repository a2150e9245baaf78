//! libFuzzer's flags, and what becomes of each.

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// With what it does.
    Honoured(&'static str),
    /// It tunes libFuzzer's own search or its chatter.
    Needless,
    /// Unless it has its default. With what to do instead.
    Refused(&'static str),
}

pub struct Flag {
    pub name: &'static str,
    /// `None` for one that takes a text.
    pub default: Option<i64>,
    pub fate: Fate,
}

const fn honoured(name: &'static str, default: Option<i64>, meaning: &'static str) -> Flag {
    Flag { name, default, fate: Fate::Honoured(meaning) }
}

const fn needless(name: &'static str, default: Option<i64>) -> Flag {
    Flag { name, default, fate: Fate::Needless }
}

const fn refused(name: &'static str, default: Option<i64>, advice: &'static str) -> Flag {
    Flag { name, default, fate: Fate::Refused(advice) }
}

const TEXT: Option<i64> = None;
const OFF: Option<i64> = Some(0);
const ON: Option<i64> = Some(1);
const COVERAGE: &str = "use `memrezz coverage`";
const REMOVE: &str = "remove it";

#[rustfmt::skip]
pub const FLAGS: &[Flag] = &[
    honoured("artifact_prefix", TEXT, "Goes before the names of crash-, leak-, timeout- and oom- files"),
    honoured("cleanse_crash", OFF, "Blank out the bytes that the given input does not need to crash"),
    honoured("close_fd_mask", OFF, "Hide what the harness prints: 1 stdout, 2 stderr, 3 both"),
    honoured("create_missing_dirs", OFF, "Create the folders of the corpus and of the artifacts"),
    honoured("detect_leaks", ON, "With 0, look for no leaks"),
    honoured("dict", TEXT, "A dictionary"),
    honoured("error_exitcode", Some(77), "The status after an abort, an exit or a leak"),
    honoured("exact_artifact_path", TEXT, "The one file for a failing input"),
    honoured("fork", OFF, "Fuzz on this many cores"),
    honoured("help", OFF, "Print this"),
    honoured("ignore_crashes", OFF, "With -fork, go on after a crash"),
    honoured("ignore_ooms", ON, "With -fork, go on after a run over the memory limit"),
    honoured("ignore_remaining_args", OFF, "Leave the arguments after this one to the harness"),
    honoured("ignore_timeouts", ON, "With -fork, go on after a time-out"),
    honoured("jobs", OFF, "Run this command so many times, each into fuzz-N.log"),
    honoured("malloc_limit_mb", OFF, "The limit for one allocation"),
    honoured("max_len", OFF, "The longest input; with 0, that of the corpus, from 4096 to 1048576"),
    honoured("max_total_time", OFF, "Stop after this many seconds"),
    honoured("merge", OFF, "Add to the first folder those inputs of the others that show something new"),
    honoured("minimize_crash", OFF, "Shrink the given input, keeping its bug"),
    honoured("only_ascii", OFF, "Make only inputs of printable characters and white space"),
    honoured("print_final_stats", OFF, "Print statistics at the end"),
    honoured("reload", ON, "Take the inputs that others add to the first folder"),
    honoured("rss_limit_mb", Some(2048), "The limit for what a run holds; 0 is none"),
    honoured("runs", Some(-1), "Stop after this many runs; for files, run each so often"),
    honoured("seed", OFF, "Seed the random numbers; with -runs, a campaign can be repeated"),
    honoured("seed_inputs", TEXT, "More seeds: files with commas between them, or @FILE with that list"),
    honoured("set_cover_merge", OFF, "As -merge"),
    honoured("stop_file", TEXT, "Stop once this file exists"),
    honoured("timeout", Some(1200), "The seconds after which a run is a time-out"),
    honoured("timeout_exitcode", Some(70), "The status after a time-out"),
    honoured("verbosity", ON, "With 0, print no progress"),
    honoured("workers", OFF, "How many of the -jobs run at once; with 0, one for every two cores"),

    needless("collect_data_flow", TEXT), needless("cross_over", ON), needless("cross_over_uniform_dist", OFF),
    needless("data_flow_trace", TEXT), needless("dump_coverage", OFF), needless("entropic", ON),
    needless("entropic_feature_frequency_threshold", Some(255)), needless("entropic_number_of_rarest_features", Some(100)),
    needless("entropic_scale_per_exec_time", OFF), needless("focus_function", TEXT), needless("fork_corpus_groups", OFF),
    needless("handle_winexcept", ON), needless("keep_seed", OFF), needless("len_control", Some(100)),
    needless("merge_control_file", TEXT), needless("mutate_depth", Some(5)), needless("prefer_small", ON),
    needless("print_funcs", Some(2)), needless("purge_allocator_interval", ON), needless("reduce_depth", OFF),
    needless("reduce_inputs", ON), needless("report_slow_units", Some(10)), needless("shrink", OFF),
    needless("shuffle", ON), needless("use_clang_coverage", OFF), needless("use_cmp", ON), needless("use_counters", ON),
    needless("use_memmem", ON), needless("use_value_profile", OFF),

    refused("analyze_dict", OFF, REMOVE), refused("exit_on_item", TEXT, REMOVE), refused("exit_on_src_pos", TEXT, REMOVE),
    refused("features_dir", TEXT, REMOVE), refused("handle_abrt", ON, REMOVE), refused("handle_bus", ON, REMOVE),
    refused("handle_fpe", ON, REMOVE), refused("handle_ill", ON, REMOVE), refused("handle_int", ON, REMOVE),
    refused("handle_segv", ON, "to trust the harness's own handler, set MEMREZZ_OPTIONS=handle_caught_signals=0"),
    refused("handle_term", ON, REMOVE), refused("handle_usr1", ON, REMOVE), refused("handle_usr2", ON, REMOVE),
    refused("handle_xfsz", ON, REMOVE), refused("mutation_graph_file", TEXT, "the names in the queue of `memrezz-fuzz` hold each input's parent"),
    refused("print_corpus_stats", OFF, "use `memrezz-fuzz` and `memrezz status`"), refused("print_coverage", OFF, COVERAGE),
    refused("print_full_coverage", OFF, COVERAGE), refused("print_pcs", OFF, COVERAGE), refused("trace_malloc", OFF, REMOVE),
];
