//! Decodes the machine words with which PyTorch's hook describes an op.
//!
//! A description is a series of items. Each begins with a header, whose lowest byte is its tag:
//!
//! ```text
//! TENSOR  | rank << 8 | has strides << 16,  dtype,  device,  sizes...,  strides...
//! NUMBERS | position << 8 | count << 16 | is a list << 24 | is boolean << 25,  values...
//! SOURCE  | line << 8,  file
//! MODULE
//! COLLECTIVE,  group,  members,  dtype,  rank,  sequence,  peer or -1,  root or -1,  elements
//! ```
//!
//! Each text is the address of a C string that lasts as long as the program.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

use devprof_record::format::{COLLECTIVE_ROOT, Detail, Details, IS_MODULE, Role, Shape};

const TENSOR: u8 = 1;
const NUMBERS: u8 = 2;
const SOURCE: u8 = 3;
const MODULE: u8 = 4;
const COLLECTIVE: u8 = 5;

const IS_LIST: usize = 1 << 24;
const IS_BOOLEAN: usize = 1 << 25;

type OpDetails = Details<2048>;

/// # Safety
/// `address` must be that of a C string that outlives the result.
pub(super) unsafe fn string_at<'a>(address: usize) -> Cow<'a, str> {
    // SAFETY: the caller guarantees that the string is there.
    unsafe { CStr::from_ptr(address as *const c_char) }.to_string_lossy()
}

/// Decoding stops at an unknown or truncated item, and at a tensor that does not fit.
///
/// # Safety
/// The addresses among the words must be those of C strings.
pub(super) unsafe fn decode(sequence: Option<u32>, words: &[usize]) -> OpDetails {
    let mut decoder = Decoder {
        rest: words,
        details: Details::default(),
    };
    if let Some(number) = sequence {
        decoder.details.push(Detail::Sequence { number });
    }
    // SAFETY: the caller guarantees that the addresses are valid.
    while unsafe { decoder.item() }.is_some() {}
    decoder.details
}

struct Decoder<'a> {
    rest: &'a [usize],
    details: OpDetails,
}

impl<'a> Decoder<'a> {
    unsafe fn item(&mut self) -> Option<()> {
        let header = *self.rest.split_off_first()?;
        // SAFETY: the addresses in the item are those of C strings.
        unsafe {
            match header as u8 {
                TENSOR => self.tensor(header),
                NUMBERS => self.numbers(header),
                SOURCE => self.source(header),
                MODULE => self.module(),
                COLLECTIVE => self.collective(),
                _ => None,
            }
        }
    }

    unsafe fn string(&mut self) -> Option<Cow<'a, str>> {
        let address = *self.rest.split_off_first()?;
        // SAFETY: the caller knows that the next word is the address of a C string.
        Some(unsafe { string_at(address) })
    }

    unsafe fn tensor(&mut self, header: usize) -> Option<()> {
        let [_tag, rank, has_strides, ..] = header.to_le_bytes().map(usize::from);
        // SAFETY: a tensor's header is followed by two strings.
        let [dtype, device] = unsafe { [self.string()?, self.string()?] };
        let shape = Shape::Plain(self.rest.split_off(..rank)?);
        let strides = Shape::Plain(self.rest.split_off(..rank * has_strides)?);

        let len_before = self.details.as_bytes().len();
        self.details.push(Detail::Tensor {
            role: Role::Input,
            device: &device,
            dtype: &dtype,
            shape,
            buffer: None,
        });
        // Strides belong to the tensor before them, so they must not follow one that was left out.
        if self.details.as_bytes().len() == len_before {
            return None;
        }
        self.details.push(Detail::Strides { strides });
        Some(())
    }

    /// Records an argument that is no tensor, as Python would print it.
    fn numbers(&mut self, header: usize) -> Option<()> {
        let [_tag, position, count, ..] = header.to_le_bytes();
        let mut values = Vec::new();
        for &value in self.rest.split_off(..usize::from(count))? {
            values.push(if header & IS_BOOLEAN == 0 {
                (value as isize).to_string()
            } else if value & 1 == 0 {
                "False".to_owned()
            } else {
                "True".to_owned()
            });
        }
        let mut text = values.join(", ");
        if header & IS_LIST != 0 {
            text = format!("[{text}]");
        }
        self.details.push(Detail::Argument {
            position: position.into(),
            text: &text,
        });
        Some(())
    }

    fn module(&mut self) -> Option<()> {
        self.details.push(Detail::Attribute {
            key: IS_MODULE,
            value: 1,
        });
        Some(())
    }

    unsafe fn collective(&mut self) -> Option<()> {
        // SAFETY: a collective's header is followed by three strings.
        let [group, members, dtype] = unsafe { [self.string()?, self.string()?, self.string()?] };
        let [rank, sequence, peer, root, elements] = self.rest.split_off(..5)?.try_into().ok()?;
        self.details.push(Detail::Collective {
            group: &group,
            members: &members,
            rank: rank as u32,
            sequence: sequence as u64,
            peer: u32::try_from(peer as isize).ok(),
            elements: elements as u64,
            dtype: &dtype,
        });
        if let Ok(value) = u64::try_from(root as isize) {
            let key = COLLECTIVE_ROOT;
            self.details.push(Detail::Attribute { key, value });
        }
        Some(())
    }

    unsafe fn source(&mut self, header: usize) -> Option<()> {
        // SAFETY: a source's header is followed by a string.
        let file = unsafe { self.string() }?;
        let line = (header >> u8::BITS) as u32;
        self.details.push(Detail::Source { file: &file, line });
        Some(())
    }
}
