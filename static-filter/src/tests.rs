//! Verdicts on small functions. Each test gives the body of one, in textual IR.

use crate::ir::Value;
use crate::{Check, Log, Options, Plan, plan, tables};
use Check::{Call, InBounds, Inline, Repeated};
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::targets::TargetData;
use inkwell::values::FunctionValue;
use memrezz_abi::token::MIN_REDZONE;

// The pass gets LLVM from the clang that loads it, so only the tests link it.
#[cfg_attr(feature = "llvm19", link(name = "LLVM-19"))]
#[cfg_attr(feature = "llvm22", link(name = "LLVM-22"))]
unsafe extern "C" {}

const LAYOUT: &str = "e-m:e-i64:64-i128:128-f80:128-n8:16:32:64-S128";
const DECLARATIONS: &str = "
    @table = global [256 x i8] zeroinitializer
    @words = global [16 x i32] zeroinitializer
    @elsewhere = external global [256 x i8]
    @base = constant [100 x i16] zeroinitializer
    @next = constant [900 x i16] zeroinitializer
    @classes = constant [256 x i8] zeroinitializer
    @state = global i16 0
    declare void @unknown(ptr)
    declare void @frees_nothing() nofree nosync
    declare void @llvm.lifetime.start.p0(i64, ptr)
    declare void @llvm.lifetime.end.p0(i64, ptr)
    declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)";
const ALL: Options =
    Options { filters_logs: true, merges_logs: true, merges_checks: true, meets_poison: false };

fn with_plan<R>(options: Options, body: &str, read: impl FnOnce(&Plan) -> R) -> R {
    with_function(body, |function, layout| read(&plan(function, layout, options)))
}

fn with_function<R>(body: &str, read: impl FnOnce(FunctionValue, &TargetData) -> R) -> R {
    let text = format!(
        "{DECLARATIONS}
        define void @f(ptr %p, ptr %q, i64 %i, i8 %byte, i1 %flag) {{
        entry:
            {body}
            ret void
        }}\0"
    );
    let context = Context::create();
    let buffer = MemoryBuffer::create_from_memory_range_copy(text.as_bytes(), "test");
    let module = context.create_module_from_ir(buffer).unwrap();
    module.verify().unwrap();
    let before = module.to_string();
    let result = read(module.get_function("f").unwrap(), &TargetData::create(LAYOUT));
    assert_eq!(module.to_string(), before, "planning changed the IR");
    result
}

fn name(value: Value) -> String {
    String::from_utf8_lossy(value.name()).into_owned()
}

fn logs_with(options: Options, body: &str) -> Vec<String> {
    let describe = |log: Log| match log {
        Log::ConstantOffset => "constant".to_owned(),
        Log::Repeated => "repeated".to_owned(),
        Log::Needed(None) => "logged".to_owned(),
        Log::Needed(Some((object, size))) => format!("logged in {} of {size}", name(object)),
    };
    with_plan(options, body, |plan| plan.verdicts.iter().map(|it| describe(it.log)).collect())
}

fn logs(body: &str) -> Vec<String> {
    logs_with(ALL, body)
}

fn checks(body: &str) -> Vec<Check> {
    with_plan(ALL, body, |plan| plan.verdicts.iter().map(|it| it.check).collect())
}

/// Each group's block and the offsets that it probes.
fn groups(body: &str) -> Vec<String> {
    with_plan(ALL, body, |plan| {
        let groups = plan.groups.iter().map(|group| (group.place.block().unwrap(), &group.probes));
        groups.map(|(block, at)| format!("{} {at:?}", block.get_name().to_string_lossy())).collect()
    })
}

fn exposed(body: &str) -> Vec<String> {
    with_plan(ALL, body, |plan| plan.exposed.iter().copied().map(name).collect())
}

/// Stores a `ty` at `offset` bytes from `base`.
fn store(ty: &str, base: &str, offset: impl ToString) -> String {
    let offset = offset.to_string();
    let pointer = format!("%\"{ty} at {base} + {offset}\"");
    format!("{pointer} = getelementptr i8, ptr {base}, i64 {offset}\nstore {ty} 0, ptr {pointer}\n")
}

fn in_loop(body: &str) -> String {
    format!("br label %loop\nloop:\n{body}\nbr i1 %flag, label %loop, label %after\nafter:\n")
}

fn diamond(left: &str, right: &str) -> String {
    format!(
        "br i1 %flag, label %left, label %right
        left:\n{left}\nbr label %join
        right:\n{right}\nbr label %join
        join:\n"
    )
}

const TOUCH: &str = "store i8 0, ptr %p\n";
const CALL: &str = "call void @unknown(ptr %q)\n";
const SLOT: &str = "%slot = alloca [16 x i8]\n";
const START: &str = "call void @llvm.lifetime.start.p0(i64 16, ptr %slot)\n";
const END: &str = "call void @llvm.lifetime.end.p0(i64 16, ptr %slot)\n";

mod logging {
    use super::*;

    #[test]
    fn constant_offsets_from_globals_and_slots_are_skipped() {
        let body = [SLOT, &store("i32", "%slot", 4), &store("i8", "@table", 9)].concat();
        assert_eq!(logs(&body), ["constant", "constant"]);
    }

    #[test]
    fn casts_are_seen_through_unless_they_lose_bits() {
        let through = |ty| {
            logs(&format!(
                "%number = ptrtoint ptr @table to {ty}
                %back = inttoptr {ty} %number to ptr
                %cast = bitcast ptr %back to ptr
                store i8 0, ptr %cast"
            ))
        };
        assert_eq!(through("i64"), ["constant"]);
        assert_eq!(through("i32"), ["logged"]);
    }

    #[test]
    fn a_phi_or_select_is_skipped_only_if_every_choice_is() {
        for (other, verdict) in [("@words", "constant"), ("%p", "logged")] {
            let phi = diamond("", "") + &format!("%a = phi ptr [@table, %left], [{other}, %right]");
            let select = format!("%a = select i1 %flag, ptr @table, ptr {other}");
            for choice in [phi, select] {
                assert_eq!(logs(&format!("{choice}\n{}", store("i8", "%a", 3))), [verdict]);
            }
        }
    }

    #[test]
    fn a_loop_is_logged_only_if_it_moves_the_pointer() {
        for (step, log, check) in [(0, "constant", InBounds), (1, "logged in table of 256", Inline)]
        {
            let body = in_loop(&format!(
                "%a = phi ptr [@table, %entry], [%next, %loop]
                store i8 0, ptr %a
                %next = getelementptr i8, ptr %a, i64 {step}"
            ));
            assert_eq!(logs(&body), [log]);
            assert_eq!(checks(&body), [check]);
        }
    }

    #[test]
    fn a_variable_index_is_logged_with_its_object() {
        let body = [SLOT, &store("i8", "%slot", "%i"), &store("i8", "@words", "%i")].concat();
        assert_eq!(logs(&body), ["logged in slot of 16", "logged in words of 64"]);
    }

    #[test]
    fn a_choice_of_objects_is_logged_with_none() {
        let choice = "%a = select i1 %flag, ptr @table, ptr @words\n";
        assert_eq!(logs(&[choice, &store("i8", "%a", "%i")].concat()), ["logged"]);
    }

    #[test]
    fn a_pointer_that_a_global_holds_is_logged() {
        assert_eq!(logs("%a = load ptr, ptr @table\nstore i8 0, ptr %a"), ["constant", "logged"]);
    }

    #[test]
    fn a_copy_of_variable_length_is_logged() {
        let body = "call void @llvm.memcpy.p0.p0.i64(ptr @words, ptr @table, i64 %i, i1 false)";
        assert_eq!(logs(body), ["logged in table of 256", "logged in words of 64"]);
    }

    #[test]
    fn a_block_logs_one_load_and_one_store_for_a_pointer() {
        let body = [TOUCH, &store("i8", "%p", 1), "load i8, ptr %p\n", &in_loop(TOUCH)].concat();
        assert_eq!(logs(&body), ["logged", "repeated", "logged", "logged"]);
        assert_eq!(logs_with(Options { merges_logs: false, ..ALL }, &body), ["logged"; 4]);
    }

    #[test]
    fn without_the_filter_everything_is_logged() {
        let body = [TOUCH, TOUCH, &store("i8", "@table", 9)].concat();
        let logs = logs_with(Options { filters_logs: false, ..ALL }, &body);
        assert_eq!(logs, ["logged", "logged", "logged in table of 256"]);
    }
}

mod bounds {
    use super::*;

    #[test]
    fn a_constant_offset_is_checked_if_any_byte_is_outside() {
        for (offset, check) in [(-1, Inline), (0, InBounds), (12, InBounds), (13, Inline)] {
            let body = [SLOT, &store("i32", "%slot", offset)].concat();
            assert_eq!(checks(&body), [check], "at {offset}");
            assert_eq!(logs(&body), ["constant"]);
        }
    }

    #[test]
    fn an_index_is_checked_unless_its_arithmetic_bounds_it() {
        for (index, check) in [
            ("and i64 %i, 15", InBounds),
            ("and i64 %i, 16", Inline),
            ("urem i64 %i, 16", InBounds),
            ("urem i64 %i, 17", Inline),
            ("srem i64 %i, 16", Inline),
            ("lshr i64 %i, 60", InBounds),
            ("ashr i64 %i, 60", Inline),
            ("select i1 %flag, i64 3, i64 15", InBounds),
            ("select i1 %flag, i64 -1, i64 15", Inline),
            ("zext i8 %byte to i64", Inline),
        ] {
            let body = format!(
                "%index = {index}
                %a = getelementptr inbounds [16 x i32], ptr @words, i64 0, i64 %index
                store i32 0, ptr %a"
            );
            assert_eq!(checks(&body), [check], "{index}");
            assert_eq!(logs(&body), ["logged in words of 64"]);
        }
    }

    #[test]
    fn only_an_unsigned_byte_fits_a_table_of_256() {
        for (cast, check) in [("zext", InBounds), ("sext", Inline)] {
            let body = format!("%n = {cast} i8 %byte to i64\n{}", store("i8", "@table", "%n"));
            assert_eq!(checks(&body), [check]);
        }
        let narrow = "%a = getelementptr i8, ptr @table, i8 %byte\nstore i8 0, ptr %a";
        assert_eq!(checks(narrow), [Inline]);
    }

    #[test]
    fn every_choice_must_fit() {
        let choice = "%a = select i1 %flag, ptr @table, ptr @words\n";
        assert_eq!(checks(&[choice, &store("i8", "%a", 63)].concat()), [InBounds]);
        assert_eq!(checks(&[choice, &store("i8", "%a", 64)].concat()), [Inline]);
    }

    #[test]
    fn the_declared_length_of_an_array_is_not_believed() {
        assert_eq!(checks(&store("i8", "@elsewhere", 9)), [Inline]);
    }

    #[test]
    fn a_slot_is_checked_where_its_scope_may_have_ended() {
        let touch = "store i8 0, ptr %slot\n";
        assert_eq!(checks(&[SLOT, START, touch, END, touch].concat()), [InBounds, Inline]);
        assert_eq!(checks(&[SLOT, START, &diamond(END, ""), touch].concat()), [Inline]);
        assert_eq!(checks(&[SLOT, START, &in_loop(&[touch, END].concat())].concat()), [Inline]);
        assert_eq!(checks(&[SLOT, &in_loop(&[START, touch, END].concat())].concat()), [InBounds]);
    }

    #[test]
    fn long_and_variable_copies_are_checked_by_a_call() {
        for (size, check) in [("128", Inline), ("129", Call), ("%i", Call)] {
            let body =
                format!("call void @llvm.memcpy.p0.p0.i64(ptr %p, ptr %q, i64 {size}, i1 0)");
            assert_eq!(checks(&body), [check; 2]);
        }
    }

    #[test]
    fn a_slot_needs_redzones_if_it_escapes_or_may_be_missed() {
        assert!(exposed(&[SLOT, START, &store("i8", "%slot", 15), END].concat()).is_empty());
        for risk in [
            &store("i8", "%slot", 16),
            &store("i8", "%slot", "%i"),
            "call void @unknown(ptr %slot)",
            "store ptr %slot, ptr %slot",
        ] {
            assert_eq!(exposed(&[SLOT, risk].concat()), ["slot"], "{risk}");
        }
    }
}

mod repeats {
    use super::*;

    #[test]
    fn checked_bytes_are_not_checked_again() {
        assert_eq!(checks(&[TOUCH, TOUCH].concat()), [Inline, Repeated]);
        let across = [TOUCH, "call void @frees_nothing()\n", TOUCH].concat();
        assert_eq!(checks(&across), [Inline, Repeated]);
    }

    #[test]
    fn a_wider_access_or_another_pointer_is_no_repeat() {
        assert_eq!(checks(&[TOUCH, "store i16 0, ptr %p"].concat()), [Inline; 2]);
        assert_eq!(checks(&[TOUCH, "store i8 0, ptr %q"].concat()), [Inline; 2]);
    }

    #[test]
    fn whatever_may_free_ends_a_repeat() {
        for between in [CALL, END, "fence acquire\n", &diamond(CALL, "")] {
            assert_eq!(checks(&[SLOT, TOUCH, between, TOUCH].concat()), [Inline; 2], "{between}");
        }
    }

    #[test]
    fn a_repeat_needs_a_check_on_every_path() {
        assert_eq!(checks(&(diamond(TOUCH, TOUCH) + TOUCH)), [Inline, Inline, Repeated]);
        assert_eq!(checks(&(diamond(TOUCH, "") + TOUCH)), [Inline, Inline]);
    }

    #[test]
    fn a_later_turn_of_a_loop_may_find_the_object_freed() {
        assert_eq!(checks(&[TOUCH, &in_loop(TOUCH)].concat()), [Inline, Repeated]);
        assert_eq!(checks(&[TOUCH, &in_loop(&[TOUCH, CALL].concat())].concat()), [Inline; 2]);
    }

    #[test]
    fn bytes_between_valid_ones_are_valid_unless_a_redzone_fits() {
        for (far, check) in [(MIN_REDZONE, Repeated), (MIN_REDZONE + 1, Inline)] {
            let ends = [TOUCH, &store("i8", "%p", far)].concat();
            assert_eq!(checks(&(ends + &diamond(&store("i8", "%p", 5), "")))[2], check);
        }
    }

    #[test]
    fn without_merging_each_access_has_its_own_check_in_place() {
        let body = in_loop(&[TOUCH, TOUCH, &store("i8", "%p", 1)].concat());
        with_plan(Options { merges_checks: false, ..ALL }, &body, |plan| {
            let places = plan.groups.iter().map(|group| group.place);
            assert!(places.eq(plan.verdicts.iter().map(|verdict| verdict.access.instruction)));
        });
    }
}

mod placement {
    use super::*;

    #[test]
    fn neighbours_share_tests_of_their_first_and_last_bytes() {
        let body = [4, 0, 8].map(|offset| store("i32", "%p", offset)).concat();
        assert_eq!(groups(&body), ["entry [-4, 7]"]);
    }

    #[test]
    fn neighbours_do_not_merge_across_a_call_or_a_redzone() {
        let next = store("i8", "%p", 1);
        for body in [
            [TOUCH, CALL, &next].concat(),
            [TOUCH, "call void @frees_nothing()\n", &next].concat(),
            [TOUCH, &store("i8", "%p", MIN_REDZONE + 1)].concat(),
        ] {
            assert_eq!(groups(&body), ["entry [0]"; 2], "{body}");
        }
        assert_eq!(groups(&[TOUCH, &diamond(&next, "")].concat()), ["entry [0]", "left [0]"]);
    }

    #[test]
    fn no_redzone_fits_between_the_probes_of_a_wide_access() {
        with_plan(ALL, "store <128 x i8> zeroinitializer, ptr %p", |plan| {
            let probes = &plan.groups[0].probes;
            assert_eq!((probes[0], probes[probes.len() - 1]), (0, 127));
            assert!(probes.windows(2).all(|pair| pair[1] - pair[0] <= MIN_REDZONE as i64));
        });
    }

    #[test]
    fn the_alignment_of_a_cast_pointer_is_not_believed() {
        assert_eq!(groups("store i64 0, ptr %p, align 8"), ["entry [0, 7]"]);
        let element = "%a = getelementptr i64, ptr %p, i64 %i\nstore i64 0, ptr %a, align 8";
        assert_eq!(groups(element), ["entry [7]"]);
    }

    #[test]
    fn an_access_that_a_loop_makes_at_once_is_checked_before_it() {
        assert_eq!(groups(&in_loop(TOUCH)), ["entry [0]"]);
    }

    #[test]
    fn a_check_stays_in_a_loop_that_may_free_stop_or_move() {
        for body in [
            &[TOUCH, CALL].concat(),
            &["call void @frees_nothing()\n", TOUCH].concat(),
            "%a = phi ptr [%p, %entry], [%next, %loop]
            %next = getelementptr i8, ptr %a, i64 1
            store i8 0, ptr %a",
        ] {
            assert_eq!(groups(&in_loop(body)), ["loop [0]"], "{body}");
        }
    }

    #[test]
    fn an_access_that_may_not_happen_is_not_checked_early() {
        assert_eq!(groups(&in_loop(&diamond(TOUCH, ""))), ["left [0]"]);
        let skippable =
            in_loop(TOUCH).replacen("label %loop", "i1 %flag, label %loop, label %after", 1);
        assert_eq!(groups(&skippable), ["loop [0]"]);
    }
}

/// For each load that steps an automaton: what tells its elements apart, and how many it has.
fn table_loads(body: &str) -> Vec<(String, u64)> {
    with_function(body, |function, layout| {
        tables::find(function, layout).iter().map(|it| (name(it.element), it.elements)).collect()
    })
}

#[test]
fn a_lexers_states_are_elements_and_its_transitions_go_by_their_values() {
    let step = "
        %state = load i16, ptr @state
        %at_base = getelementptr i16, ptr @base, i16 %state
        %base = load i16, ptr %at_base
        %at_class = getelementptr i8, ptr @classes, i64 %i
        %class = load i8, ptr %at_class
        %wide = zext i8 %class to i16
        %sum = add i16 %base, %wide
        %at_next = getelementptr i16, ptr @next, i16 %sum
        %next = load i16, ptr %at_next
        store i16 %next, ptr @state";
    assert_eq!(table_loads(step), [("state".to_owned(), 128), ("next".to_owned(), 1024)]);
}

#[test]
fn a_checksums_table_and_one_that_feeds_no_index_are_dull() {
    let body = |change| {
        format!(
            "%old = load i16, ptr @state
            %at = getelementptr i16, ptr @next, i16 %old
            %value = load i16, ptr %at
            {change}"
        )
    };
    assert_eq!(table_loads(&body("store i16 %value, ptr @state")).len(), 1);
    assert_eq!(table_loads(&body("store i16 %value, ptr %p")), []);
    assert_eq!(table_loads(&body("%new = xor i16 %value, %old\n store i16 %new, ptr @state")), []);
}
