//! A thread's registers and stack, as the unwinder needs them.

use std::io;

use remoteprocess::ProcessMemory;

const WORD_BYTES: usize = 8;
/// Memory is read in aligned blocks of this size, none of which can straddle the end of a mapping.
const BLOCK_BYTES: u64 = 4096;
/// No more than this is read of a waiting thread's stack.
const MAX_STACK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Registers {
    pub(super) instruction: u64,
    pub(super) stack_pointer: u64,
    /// `/proc` does not give this for a waiting thread.
    pub(super) frame_pointer: Option<u64>,
    /// Arm keeps the return address of the innermost call in this register.
    #[cfg(target_arch = "aarch64")]
    pub(super) link: Option<u64>,
}

/// Copies memory out of another process, which goes on running.
pub(super) fn read(pid: u32, address: u64, buffer: &mut [u8]) -> io::Result<()> {
    let process = remoteprocess::Process { pid: pid as i32 };
    match process.read(address as usize, buffer) {
        Ok(()) => Ok(()),
        Err(remoteprocess::Error::IOError(error)) => Err(error),
        Err(other) => Err(io::Error::other(other.to_string())),
    }
}

/// A thread at one moment.
pub(super) struct Snapshot {
    pub(super) registers: Registers,
    /// The stack from the stack pointer up, as far as it has been copied.
    stack: Vec<u8>,
    /// The process from which more can be copied, if the thread is waiting and so holds still.
    source: Option<u32>,
}

impl Snapshot {
    pub(super) fn of_running(registers: Registers, stack: Vec<u8>) -> Self {
        Self {
            registers,
            stack,
            source: None,
        }
    }

    pub(super) fn of_waiting(pid: u32, instruction: u64, stack_pointer: u64) -> Self {
        Self {
            registers: Registers {
                instruction,
                stack_pointer,
                frame_pointer: None,
                #[cfg(target_arch = "aarch64")]
                link: None,
            },
            stack: Vec::new(),
            source: Some(pid),
        }
    }

    /// The word at an address of the stack.
    pub(super) fn word(&mut self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.registers.stack_pointer)? as usize;
        if offset > MAX_STACK_BYTES {
            return None;
        }
        while self.stack.len() < offset + WORD_BYTES {
            self.copy_next_block()?;
        }
        Some(u64::from_ne_bytes(*self.stack[offset..].first_chunk()?))
    }

    fn copy_next_block(&mut self) -> Option<()> {
        let pid = self.source?;
        let copied = self.stack.len();
        let address = self.registers.stack_pointer.checked_add(copied as u64)?;
        let length = (BLOCK_BYTES - address % BLOCK_BYTES) as usize;
        self.stack.resize(copied + length, 0);
        if read(pid, address, &mut self.stack[copied..]).is_err() {
            self.stack.truncate(copied);
            self.source = None;
            return None;
        }
        Some(())
    }
}
