//! Recovers the frame pointer of a waiting thread on x86-64, which `/proc` does not give.
//!
//! A function that keeps one is unwound by it, and distributions such as Ubuntu and Fedora build
//! everything so. It points at a pair on the stack: the caller's frame pointer and a return address.

use super::memory::{self, Snapshot};

/// This is `mov %rsp, %rbp`.
const SET_FRAME_POINTER: [u8; 3] = [0x48, 0x89, 0xe5];
/// These begin `sub $N, %rsp`, with an operand of one byte and of four.
const RESERVE_SHORT: [u8; 3] = [0x48, 0x83, 0xec];
const RESERVE_LONG: [u8; 3] = [0x48, 0x81, 0xec];
/// The start of the function is looked for this far before the instruction.
const MAX_FUNCTION_BYTES: u64 = 16 << 10;
const MAX_PROLOGUE_BYTES: usize = 64;
/// Above the local variables there are only saved registers, unless the function used `alloca`.
const MAX_WORDS_SEARCHED: u64 = 512;

/// `is_code` says whether an address can be a return address.
pub(super) fn recover(
    snapshot: &mut Snapshot,
    stack_pointer: u64,
    locals_bytes: u64,
    is_code: impl Fn(u64) -> bool,
) -> Option<u64> {
    // Local variables may still hold the pairs of calls that have returned, so they are skipped.
    let first = stack_pointer.checked_add(locals_bytes)?;
    let mut candidates = (0..MAX_WORDS_SEARCHED).map(|index| first.wrapping_add(8 * index));
    // The stack is aligned to 16 bytes at each call.
    candidates.find(|&address| {
        address % 16 == 0 && snapshot.word(address.wrapping_add(8)).is_some_and(&is_code)
    })
}

/// Reads from its prologue how many bytes of local variables the function around an instruction has.
pub(super) fn locals_bytes(pid: u32, start_of_code: u64, instruction: u64) -> u64 {
    let start = instruction
        .saturating_sub(MAX_FUNCTION_BYTES)
        .max(start_of_code);
    let mut code = vec![0; instruction.saturating_sub(start) as usize];
    match memory::read(pid, start, &mut code) {
        Ok(()) => reserved_by_last_prologue(&code).unwrap_or(0),
        Err(_) => 0,
    }
}

fn reserved_by_last_prologue(code: &[u8]) -> Option<u64> {
    let start = code.windows(3).rposition(|it| it == SET_FRAME_POINTER)?;
    let end = code.len().min(start + MAX_PROLOGUE_BYTES);
    (start..end).find_map(|offset| {
        let (opcode, operand) = code[offset..].split_first_chunk()?;
        match *opcode {
            RESERVE_SHORT => Some(u64::from(*operand.first()?)),
            RESERVE_LONG => Some(u32::from_le_bytes(*operand.first_chunk()?).into()),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_comes_from_the_nearest_prologue() {
        let earlier = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x10, 0xc3];
        let own = [
            0x55, 0x48, 0x89, 0xe5, 0x53, 0x48, 0x81, 0xec, 0x08, 0x01, 0, 0,
        ];
        assert_eq!(reserved_by_last_prologue(&earlier), Some(0x10));
        let both = [&earlier[..], &own].concat();
        assert_eq!(reserved_by_last_prologue(&both), Some(0x108));
    }
}
