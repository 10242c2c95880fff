fn main() {
    // The library embeds this folder, and cargo would not notice a file added to it.
    println!("cargo::rerun-if-changed=sdk");
}
