//! The plugin's arguments.

use memrezz_abi::emulation::{Architecture, Depth, Start, argument};
use memrezz_abi::module::Feedback;
use memrezz_rt_core::output::fatal;
use memrezz_rt_core::sync::Setting;

pub static SETTINGS: Setting<Settings> = Setting::new(Settings::DEFAULT);

pub struct Settings {
    pub architecture: Architecture,
    pub depth: Depth,
    pub start: Start,
    /// Empty for all.
    pub modules: Vec<&'static str>,
    pub excluded_modules: Vec<&'static str>,
}

impl Settings {
    const DEFAULT: Self = Self {
        architecture: Architecture::X86_64,
        depth: Depth::Checks,
        start: Start::Main,
        modules: Vec::new(),
        excluded_modules: Vec::new(),
    };

    fn assign(&mut self, pair: &'static str) -> Option<()> {
        let (key, value) = pair.split_once('=')?;
        match key {
            argument::ARCHITECTURE => self.architecture = Architecture::from_name(value)?,
            argument::DEPTH => self.depth = Depth::from_name(value)?,
            argument::START => self.start = Start::from_name(value)?,
            argument::MODULE => self.modules.push(value),
            argument::EXCLUDED => self.excluded_modules.push(value),
            _ => return None,
        }
        Some(())
    }
}

pub fn read(pairs: impl Iterator<Item = &'static str>) {
    let mut settings = Settings::DEFAULT;
    for pair in pairs {
        if settings.assign(pair).is_none() {
            fatal(format_args!(
                "the plugin does not take `{pair}`; start it with `memrezz emulate`"
            ));
        }
    }
    SETTINGS.set(settings);
}

pub fn feedback() -> Feedback {
    const VARIABLE: &str = "MEMREZZ_FEEDBACK";
    match std::env::var_os(VARIABLE).filter(|name| !name.is_empty()) {
        _ if SETTINGS.depth == Depth::Edges => Feedback::None,
        None => Feedback::default(),
        Some(name) => name.to_str().and_then(Feedback::from_name).unwrap_or_else(|| {
            fatal(format_args!("{VARIABLE} is {name:?}; use tuned, address or none"))
        }),
    }
}
