//! Enumerations that pass from one program to another.

/// Defines a setting whose values each have a name and a number.
macro_rules! setting {
    ($(#[$doc:meta])* $setting:ident { $($(#[$meta:meta])* $value:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(u8)]
        pub enum $setting { $($(#[$meta])* $value,)* }

        impl $setting {
            pub const ALL: &[Self] = &[$(Self::$value,)*];
            pub const NAMES: &[&str] = &[$($name,)*];

            pub const fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }

            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.name() == name)
            }

            pub fn from_number(number: u32) -> Option<Self> {
                Self::ALL.get(number as usize).copied()
            }
        }
    };
}
