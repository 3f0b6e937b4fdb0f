//! The packed encoding, for the entries that grow with a node's ranks.
//!
//! Numbers are LEB128. A structure is a bit for each field that is not blank, and then those fields.
//! A [`Shared`] value has its length in front, so that a reader which has met the same bytes before
//! takes the value that it made of them then. That is what keeps a large job small in memory.

mod layouts;
mod memory;

pub use layouts::{pack, unpack};
pub use memory::Memory;

use rankle_model::{RankSet, Shared};
use std::any::Any;

/// The most that one entry's lists may take in memory, so that a forged one cannot exhaust it.
const ROOM: usize = 1 << 30;

struct Input<'a> {
    bytes: &'a [u8],
    memory: &'a mut Memory,
    room: usize,
}

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.bytes.split_off(..count)
    }

    /// Bytes that have their length in front.
    fn counted(&mut self) -> Option<&'a [u8]> {
        let length = usize::unpack(self)?;
        self.take(length)
    }
}

fn pack_counted(bytes: &[u8], out: &mut Vec<u8>) {
    bytes.len().pack(out);
    out.extend_from_slice(bytes);
}

trait Pack: Sized {
    fn pack(&self, out: &mut Vec<u8>);

    fn unpack(input: &mut Input) -> Option<Self>;

    /// What a field is when it has been left out, or was not there yet.
    fn blank() -> Option<Self> {
        None
    }

    fn is_blank(&self) -> bool {
        false
    }
}

impl Pack for u64 {
    fn pack(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    #[inline]
    fn unpack(input: &mut Input) -> Option<u64> {
        let mut number = 0;
        for (at, &byte) in input.bytes.iter().enumerate().take(10) {
            number |= u64::from(byte & 0x7f) << (7 * at);
            if byte < 0x80 {
                input.bytes = &input.bytes[at + 1..];
                return Some(number);
            }
        }
        None
    }

    fn blank() -> Option<u64> {
        Some(0)
    }

    fn is_blank(&self) -> bool {
        *self == 0
    }
}

/// Types that are stored as a number, with the ways there and back.
macro_rules! numbers {
    ($($type:ty: $to:expr, $from:expr;)*) => {$(
        impl Pack for $type {
            fn pack(&self, out: &mut Vec<u8>) {
                u64::pack(&$to(*self), out)
            }

            #[inline]
            fn unpack(input: &mut Input) -> Option<Self> {
                u64::unpack(input).and_then($from)
            }

            fn blank() -> Option<Self> {
                $from(0u64)
            }

            fn is_blank(&self) -> bool {
                $to(*self) == 0
            }
        }
    )*};
}

numbers! {
    u32: u64::from, |number| u32::try_from(number).ok();
    usize: |number| number as u64, |number| usize::try_from(number).ok();
    i32: |number: i32| u64::from(number as u32), |number| u32::try_from(number).ok().map(|bits| bits as i32);
    bool: u64::from, |number| Some(number != 0);
    f64: f64::to_bits, |bits| Some(f64::from_bits(bits)).filter(|number| number.is_finite());
}

impl Pack for String {
    fn pack(&self, out: &mut Vec<u8>) {
        pack_counted(self.as_bytes(), out);
    }

    fn unpack(input: &mut Input) -> Option<String> {
        std::str::from_utf8(input.counted()?).ok().map(str::to_owned)
    }

    fn blank() -> Option<String> {
        Some(String::new())
    }

    fn is_blank(&self) -> bool {
        self.is_empty()
    }
}

impl<T: Pack> Pack for Option<T> {
    fn pack(&self, out: &mut Vec<u8>) {
        self.is_some().pack(out);
        self.iter().for_each(|value| value.pack(out));
    }

    fn unpack(input: &mut Input) -> Option<Self> {
        if bool::unpack(input)? { T::unpack(input).map(Some) } else { Some(None) }
    }

    fn blank() -> Option<Self> {
        Some(None)
    }

    fn is_blank(&self) -> bool {
        self.is_none()
    }
}

impl<T: Pack> Pack for Vec<T> {
    fn pack(&self, out: &mut Vec<u8>) {
        self.len().pack(out);
        self.iter().for_each(|item| item.pack(out));
    }

    fn unpack(input: &mut Input) -> Option<Self> {
        let count = usize::unpack(input).filter(|&count| count <= input.bytes.len())?;
        input.room = input.room.checked_sub(count * size_of::<T>())?;
        let mut items = Vec::with_capacity(count);
        for _ in 0..count {
            items.push(T::unpack(input)?);
        }
        Some(items)
    }

    fn blank() -> Option<Self> {
        Some(Vec::new())
    }

    fn is_blank(&self) -> bool {
        self.is_empty()
    }
}

impl<A: Pack, B: Pack> Pack for (A, B) {
    fn pack(&self, out: &mut Vec<u8>) {
        self.0.pack(out);
        self.1.pack(out);
    }

    fn unpack(input: &mut Input) -> Option<Self> {
        Some((A::unpack(input)?, B::unpack(input)?))
    }
}

/// Each range is its distance from the last and its length, so that a regular set compresses to nothing.
impl Pack for RankSet {
    fn pack(&self, out: &mut Vec<u8>) {
        let relative =
            |end: &mut u32, &(low, high): &(u32, u32)| Some((low - std::mem::replace(end, high), high - low));
        Vec::from_iter(self.ranges().iter().scan(0, relative)).pack(out);
    }

    fn unpack(input: &mut Input) -> Option<RankSet> {
        let (mut ranges, mut end) = (Vec::<(u32, u32)>::unpack(input)?, 0u32);
        for range in &mut ranges {
            let low = end.checked_add(range.0)?;
            // Its ranks may be gone through one by one.
            input.room = input.room.checked_sub(range.1 as usize * size_of::<u32>())?;
            end = low.checked_add(range.1)?;
            *range = (low, end);
        }
        RankSet::from_ranges(ranges)
    }
}

/// Even an empty one is written, so that it is shared too.
impl<T: Pack + Any + Send + Sync> Pack for Shared<T> {
    fn pack(&self, out: &mut Vec<u8>) {
        let start = out.len();
        T::pack(self, out);
        let end = out.len();
        (end - start).pack(out);
        let digits = out.len() - end;
        out[start..].rotate_right(digits);
    }

    fn unpack(input: &mut Input) -> Option<Self> {
        let bytes = input.counted()?;
        let key = match input.memory.recall(bytes) {
            Ok(known) => return Some(Shared(known)),
            Err(key) => key,
        };
        let rest = std::mem::replace(&mut input.bytes, bytes);
        let value = Shared::from(T::unpack(input)?);
        std::mem::replace(&mut input.bytes, rest).is_empty().then_some(())?;
        input.memory.keep(key, bytes, value.0.clone());
        Some(value)
    }

    fn blank() -> Option<Self> {
        T::blank().map(Shared::from)
    }
}
