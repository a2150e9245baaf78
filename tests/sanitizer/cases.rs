//! Fixtures that list their own cases, each with the report that it must or must not cause.

use crate::program::Program;

/// One test for each way to build a fixture.
macro_rules! cases {
    ($($test:ident: $build:ident($fixture:literal $(, $flag:literal)*) $(with $options:literal)?;)*) => {$(
        #[test]
        fn $test() {
            Program::$build($fixture, &[$($flag),*]).check_cases(concat!($($options)?));
        }
    )*};
}

cases! {
    common_errors_o0: build("errors.cpp", "-O0");
    common_errors_o2: build("errors.cpp", "-O2");
    correct_programs_o0: build("correct.cpp", "-O0");
    correct_programs_o2: build("correct.cpp", "-O2");
    objects_o0: build("objects.cpp", "-O0");
    objects_o1: build("objects.cpp", "-O1");
    objects_o3: build("objects.cpp", "-O3");
    objects_os: build("objects.cpp", "-Os");
    control_flow_o0: build_with_unchecked_library("control_flow.cpp", "-O0");
    control_flow_o2: build_with_unchecked_library("control_flow.cpp", "-O2");
    control_flow_token_lite: build_with_unchecked_library("control_flow.cpp", "-O2", "--memrezz-sanitizer=token-lite");
    control_flow_token_paper: build_with_unchecked_library("control_flow.cpp", "-O2", "--memrezz-sanitizer=token-paper");
    shared_stacks: build_with_unchecked_library("shared_stacks.cpp", "-O2");
    allocation: build_with_unchecked_library("allocation.cpp", "-O1");
    corners: build_with_unchecked_library("corners.cpp", "-O2", "-std=c++20") with "quarantine_size_mb=1";
    corners_thin_lto: build_with_unchecked_library("corners.cpp", "-O2", "-std=c++20", "-flto=thin", "-fuse-ld=lld");
    replaced_operator_new: build("replaced_new.cpp", "-O1");
    throwing_operator_new: build("throwing_new.cpp", "-O1");
    throwing_operator_new_static: build("throwing_new.cpp", "-O1", "-static-libstdc++");
    throwing_operator_new_all_static: build("throwing_new.cpp", "-O1", "-static-libstdc++", "-static-libgcc");
    new_handlers: build("new_handlers.cpp", "-O1");
    new_handlers_static: build("new_handlers.cpp", "-O1", "-static-libstdc++");
    coroutines_o0: build("coroutines.cpp", "-O0");
    coroutines_o2: build("coroutines.cpp", "-O2");
    library_calls: build("libc_errors.cpp", "-O0");
    library_calls_fortified: build("libc_errors.cpp", "-O2", "-D_FORTIFY_SOURCE=2");
    leaks_o0: build("leaks.cpp", "-O0") with "detect_leaks=1";
    leaks_o2: build("leaks.cpp", "-O2") with "detect_leaks=1";
    manual_poisoning: build("poison.cpp", "-O1");
    manual_poisoning_o0: build("poison.cpp", "-O0");
    manual_poisoning_lto: build("poison.cpp", "-O2", "-flto");
    special_objects_o0: build("special_objects.cpp", "-O0");
    special_objects_o2: build("special_objects.cpp", "-O2", "-fPIC");
    special_objects_libcxx: build("special_objects.cpp", "-O1", "-stdlib=libc++");
    common_errors_deep: build("errors.cpp", "-O1") with "deep_checks=all";
    correct_programs_deep: build("correct.cpp", "-O2") with "deep_checks=bounds+return";
    objects_deep: build("objects.cpp", "-O2") with "deep_checks=bounds+return";
    control_flow_deep: build_with_unchecked_library("control_flow.cpp", "-O2") with "deep_checks=bounds+return";
    coroutines_deep: build("coroutines.cpp", "-O2") with "deep_checks=all";
    documented_limits: build("limits.cpp", "-O1") with "deep_checks=all";
}

#[test]
fn masked_accesses() {
    assert!(is_x86_feature_detected!("avx2"), "this test needs a processor with AVX2");
    Program::build("masked.cpp", &["-O3", "-mavx2"]).check_cases("");
    Program::build("masked.cpp", &["-O0", "-mavx2"]).check_cases("");
}

/// Many processors lack AVX-512, and QEMU does not emulate it. `pass` has a test of the same
/// accesses that runs everywhere.
#[test]
fn packed_and_scattered_accesses() {
    let program = Program::build("packed.cpp", &["-O2", "-mavx512f"]);
    if is_x86_feature_detected!("avx512f") {
        program.check_cases("");
    }
}
