fn main() {
    // The library embeds these folders, and cargo would not notice a file added to one.
    println!("cargo::rerun-if-changed=../../wit");
    println!("cargo::rerun-if-changed=../../sdk");
}
