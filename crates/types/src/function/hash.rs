//! `hashtext`, which applications use to name advisory locks. It is Bob Jenkins's lookup3.

use super::Registry;
use crate::ty::Type as T;

pub(super) fn register(r: &mut Registry) {
    r.scalar("hashtext", &[T::TEXT], T::INT4, |c| Ok((hash(c.octets(0)?, 0) as i32).into()));
    r.scalar("hashtextextended", &[T::TEXT, T::INT8], T::INT8, |c| {
        Ok((hash(c.octets(0)?, c.int(1)? as u64) as i64).into())
    });
}

type Words = [u32; 3];

pub(super) fn hash(bytes: &[u8], seed: u64) -> u64 {
    let mut state = [(0x9E37_79B9_u32 + 3_923_095).wrapping_add(bytes.len() as u32); 3];
    if seed != 0 {
        state = mix(add(state, [(seed >> 32) as u32, seed as u32, 0]));
    }
    let (blocks, rest) = bytes.as_chunks::<12>();
    state = blocks.iter().fold(state, |state, block| mix(add(state, words(block))));
    // PostgreSQL leaves the lowest byte of the last word free.
    let [a, b, c] = words(rest);
    let [_, high, low] = finish(add(state, [a, b, c << 8]));
    u64::from(high) << 32 | u64::from(low)
}

fn words(bytes: &[u8]) -> Words {
    [0, 4, 8].map(|at| bytes.iter().skip(at).take(4).rfold(0, |n, &byte| n << 8 | u32::from(byte)))
}

fn add(state: Words, words: Words) -> Words {
    [0, 1, 2].map(|index| state[index].wrapping_add(words[index]))
}

fn mix(state: Words) -> Words {
    [4, 6, 8, 16, 19, 4].into_iter().fold(state, |[a, b, c], bits| {
        [b, c.wrapping_add(b), a.wrapping_sub(c) ^ c.rotate_left(bits)]
    })
}

fn finish([a, b, c]: Words) -> Words {
    let round = |[last, next, other]: Words, bits| {
        [(next ^ last).wrapping_sub(last.rotate_left(bits)), other, last]
    };
    let [c, a, b] = [14, 11, 25, 16, 4, 14, 24].into_iter().fold([b, c, a], round);
    [a, b, c]
}
