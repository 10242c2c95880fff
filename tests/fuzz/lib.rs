//! Damages valid input, for the tests of weir's parsers.
//!
//! An input that draws a new kind of answer from the parser joins the seeds, so the damage works its
//! way past each check in turn. A run is seeded, and short unless `WEIR_FUZZ` names a number of inputs.

use std::{
    collections::HashSet,
    panic::{AssertUnwindSafe, catch_unwind},
};

use fastrand::Rng;

const QUICK_RUN: u64 = 3_000;
const MOST_SEEDS: usize = 5_000;
const MOST_BYTES: usize = 1 << 16;
const EDGES: [u64; 9] = [0, 1, 0x7f, 0x80, 0xfb, 0xfc, 0xfe, i64::MAX as u64, u64::MAX];

/// Gives `parse` damaged copies of the `seeds`, and fails with the first that makes it panic.
///
/// `words` are pieces of the grammar. `parse` returns what happened, such as the error's text.
pub fn fuzz(seeds: &[impl AsRef<[u8]>], words: &[&str], mut parse: impl FnMut(&[u8]) -> String) {
    let inputs = std::env::var("WEIR_FUZZ")
        .map_or(QUICK_RUN, |count| count.parse().expect("WEIR_FUZZ is a number of inputs"));
    let mut pool: Vec<_> = seeds.iter().map(|seed| seed.as_ref().to_vec()).collect();
    let mut answers: HashSet<_> = pool.iter().map(|seed| kind_of(&parse(seed))).collect();
    let mut random = Rng::with_seed(inputs);
    for _ in 0..inputs {
        // Half start from a valid input, or the pool would drift away from the grammar.
        let among = if random.bool() { seeds.len() } else { pool.len() };
        let mut input = pool[random.usize(..among)].clone();
        for _ in 0..1 << random.u32(..3) {
            let other = &pool[random.usize(..pool.len())];
            damage(&mut input, other, words, &mut random);
        }
        let Ok(answer) = catch_unwind(AssertUnwindSafe(|| parse(&input))) else {
            panic!("the input was b\"{}\"", input.escape_ascii());
        };
        if pool.len() < MOST_SEEDS && answers.insert(kind_of(&answer)) {
            pool.push(input);
        }
    }
    assert!(pool.len() > seeds.len(), "no damage made a difference to the parser");
}

/// An answer without its numbers and quotations, which would make each one new.
fn kind_of(answer: &str) -> String {
    answer.split('`').step_by(2).flat_map(str::chars).filter(char::is_ascii_alphabetic).collect()
}

fn damage(input: &mut Vec<u8>, other: &[u8], words: &[&str], random: &mut Rng) {
    let at = random.usize(..=input.len());
    let (removed, added) = match random.u8(..8) {
        0 => (1, vec![random.u8(..)]),
        1 => (1, Vec::from_iter(input.get(at).map(|byte| byte ^ (1 << random.u8(..8))))),
        2 => {
            let (edge, width) = (EDGES[random.usize(..EDGES.len())], 1 << random.u8(..4));
            let mut bytes = edge.to_le_bytes()[..width].to_vec();
            if random.bool() {
                bytes.reverse();
            }
            (width, bytes)
        }
        3 => (random.usize(..16), Vec::new()),
        4 => (input.len(), piece(other, other.len(), random).to_vec()),
        5 => (0, piece(input, 8, random).repeat(1 << random.u8(..12))),
        6 if !words.is_empty() => (random.usize(..8), words[random.usize(..words.len())].into()),
        _ => (random.usize(..16), piece(other, 32, random).to_vec()),
    };
    input.splice(at..input.len().min(at + removed), added);
    input.truncate(MOST_BYTES);
}

fn piece<'a>(bytes: &'a [u8], most: usize, random: &mut Rng) -> &'a [u8] {
    let rest = &bytes[random.usize(..=bytes.len())..];
    &rest[..rest.len().min(random.usize(..=most))]
}
