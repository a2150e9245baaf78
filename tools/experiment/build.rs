fn main() {
    // The recipes are embedded, and `include_dir!` cannot tell Cargo so.
    println!("cargo::rerun-if-changed=../../targets");
}
