//! What few programs want of the string functions: other rules than the usual, or a call of their
//! own hooks. One test keeps all of it out of the others' way.

use super::Call;
use crate::options::OPTIONS;
use crate::sync::Setting;
use crate::unwind;

type Hook = extern "C" fn(usize, usize, usize, usize, usize, usize);

static IS_UNUSUAL: Setting<bool> = Setting::new(false);

/// The program's hook for each function, and how many arguments that has.
fn hooks() -> [(&'static [&'static str], Option<Hook>, usize); 8] {
    macro_rules! all {
        ($($hook:literal: $($name:ident)|+, $count:literal;)*) => {
            [$((&[$(stringify!($name)),+], hook!($hook as fn(usize, usize, usize, usize, usize, usize)), $count)),*]
        };
    }
    all! {
        "__sanitizer_weak_hook_memcmp": memcmp | bcmp, 3;
        "__sanitizer_weak_hook_memmem": memmem, 4;
        "__sanitizer_weak_hook_strcasecmp": strcasecmp, 2;
        "__sanitizer_weak_hook_strcasestr": strcasestr, 2;
        "__sanitizer_weak_hook_strcmp": strcmp, 2;
        "__sanitizer_weak_hook_strncasecmp": strncasecmp, 3;
        "__sanitizer_weak_hook_strncmp": strncmp, 3;
        "__sanitizer_weak_hook_strstr": strstr, 2;
    }
}

pub fn notice() {
    let has_hooks = hooks().iter().any(|(_, hook, _)| hook.is_some());
    IS_UNUSUAL.set(has_hooks || OPTIONS.strict_string_checks || !OPTIONS.strict_memcmp);
}

#[inline(always)]
pub fn is_unusual() -> bool {
    *IS_UNUSUAL
}

impl Call {
    /// Returns `result`, once the program's hook has seen it.
    #[inline(always)]
    pub(super) fn tells(self, result: usize) -> usize {
        if is_unusual() {
            self.call_hook(result);
        }
        result
    }

    #[cold]
    #[inline(never)]
    fn call_hook(self, result: usize) {
        let name = self.name().to_str().unwrap_or_default();
        if let Some((_, Some(hook), count)) = hooks().into_iter().find(|it| it.0.contains(&name)) {
            let mut arguments = self.arguments;
            arguments[count] = result;
            let [a, b, c, d, e, _] = arguments;
            hook(unwind::quick(1).top() + 1, a, b, c, d, e);
        }
    }
}
