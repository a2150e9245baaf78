//! Plugins that are opened so that they would not see the program's symbols.

use crate::project::project;
use crate::support::Workspace;

fn with_plugin_by(compiler: &str) -> Workspace {
    let project = project();
    project.run_quietly(&format!(
        "mkdir plugins
         {compiler} -fPIC -shared plugin.cpp -x c library.c -o plugins/plugin.so
         $CXX -rdynamic host.cpp -Wl,-rpath,'$ORIGIN/plugins',--enable-new-dtags -o host"
    ));
    project
}

#[test]
fn deep_binding_keeps_its_meaning_and_the_checks() {
    let project = with_plugin_by("$CXX");
    project.detects_bugs("./host now");
    project.detects_bugs("./host lazy");
    project.locates_bug("./host now");
}

#[test]
fn a_namespace_of_its_own_has_the_checks() {
    let project = with_plugin_by("$CXX -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL");
    project.detects_bugs("./host namespace");
    project.locates_bug("./host namespace");
}

#[test]
fn a_plugin_of_another_compiler_runs_clean() {
    with_plugin_by("$LLVM/clang++").run_quietly("./host now heap 0; ./host lazy heap 0");
    with_plugin_by("$LLVM/clang++ -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL")
        .run_quietly("./host namespace heap 0");
}
