//! Inline assembly that needs nearly every register, and so leaves none for MemRezz's own.

use inkwell::attributes::AttributeLoc;
use inkwell::values::FunctionValue;
use memrezz_static_filter::ir::{self, Value};

/// Of the fifteen, this leaves a frame pointer, a base pointer and one more.
const MOST_REGISTERS: usize = 12;

pub fn is_short_of_registers(function: FunctionValue) -> bool {
    let mut constraints = ir::instructions(function).filter_map(Value::assembly_constraints);
    constraints.any(|it| needs_all(&String::from_utf8_lossy(it)))
}

/// The driver asks for a frame pointer, which plain clang would not keep.
pub fn free_frame_pointer(function: FunctionValue) {
    if !Value::of(function).has_attribute("optnone") {
        function.remove_string_attribute(AttributeLoc::Function, "frame-pointer");
    }
}

/// An operand in memory may take a register for its address.
fn needs_all(constraints: &str) -> bool {
    let takes_register =
        |constraint: &&str| match constraint.trim_start_matches(['=', '&', '*', '~']) {
            named if named.starts_with('{') => ![
                "{cc", "{dirflag", "{flags", "{fp", "{memory", "{mm", "{st", "{xmm", "{ymm",
                "{zmm", "{k", "{@",
            ]
            .iter()
            .any(|other| named.starts_with(other)),
            letters => letters.contains(['r', 'q', 'Q', 'R', 'm', 'o', 'g', 'p']),
        };
    constraints.contains("bp}")
        || constraints.split(',').filter(takes_register).count() > MOST_REGISTERS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_general_registers_count() {
        let usual = "~{dirflag},~{fpsr},~{flags}";
        assert!(!needs_all(&format!("{}{}{usual}", "=r,0,".repeat(12), "x,i,~{xmm1},".repeat(9))));
        assert!(needs_all(&format!("{}~{{rbx}},*m,{usual}", "=&r,".repeat(11))));
        assert!(needs_all("~{rbp}"));
    }
}
