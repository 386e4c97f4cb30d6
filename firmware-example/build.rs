//! Relinks when the memory map changes.

fn main() {
    println!("cargo::rerun-if-changed=memory.x");
}
