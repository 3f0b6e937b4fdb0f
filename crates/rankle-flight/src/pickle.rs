//! Reads a pickle of plain data. One that names a class or a function is refused.
//!
//! `serde-pickle` fails on real dumps: it miscounts the references inside an object that is itself
//! referred to twice, as each stack frame is.

use std::collections::HashMap;

use serde_json::Value;

/// Shared objects are copied for each use, so a small file could otherwise fill the memory.
const GROWTH: usize = 256;
const DEEPEST: usize = 32;

/// Containers hold positions in the list of all objects, since they are shared and filled later.
enum Object {
    Plain(Value),
    List(Vec<usize>),
    /// Keys and values by turns.
    Dictionary(Vec<usize>),
}

#[derive(Default)]
struct Machine<'a> {
    input: &'a [u8],
    objects: Vec<Object>,
    stack: Vec<usize>,
    marks: Vec<usize>,
    memo: HashMap<u64, usize>,
}

/// `None` if it is cut short, damaged, or more than data.
pub fn read(input: &[u8]) -> Option<Value> {
    let mut machine = Machine { input, ..Machine::default() };
    loop {
        match machine.number(1)? as u8 {
            b'.' => return machine.value(*machine.stack.last()?, 0, &mut input.len().saturating_mul(GROWTH)),
            code => machine.step(code)?,
        }
    }
}

impl<'a> Machine<'a> {
    fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.input.split_off(..usize::try_from(count).ok()?)
    }

    fn number(&mut self, size: u64) -> Option<u64> {
        Some(self.take(size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn signed(&mut self, size: u64) -> Option<Object> {
        let unused = 64u64.checked_sub(8 * size)? as u32;
        let number = (self.number(size)? as i64).checked_shl(unused).map_or(0, |high| high >> unused);
        Some(Object::Plain(number.into()))
    }

    fn since_mark(&mut self) -> Option<usize> {
        self.stack.len().checked_sub(self.marks.pop()?)
    }

    fn pop(&mut self, count: usize) -> Option<Vec<usize>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    /// The codes are those of Python's `pickletools`.
    fn step(&mut self, code: u8) -> Option<()> {
        let object = match code {
            0x80 => return self.take(1).map(drop),
            0x95 => return self.take(8).map(drop),
            b'(' => {
                self.marks.push(self.stack.len());
                return Some(());
            }
            b'q' | b'r' | 0x94 => {
                let key = match code {
                    0x94 => self.memo.len() as u64,
                    _ => self.number(if code == b'q' { 1 } else { 4 })?,
                };
                self.memo.insert(key, *self.stack.last()?);
                return Some(());
            }
            b'h' | b'j' => {
                let key = self.number(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key)?);
                return Some(());
            }
            b'a' | b's' | b'e' | b'u' => {
                let count = match code {
                    b'a' => 1,
                    b's' => 2,
                    _ => self.since_mark()?,
                };
                let more = self.pop(count)?;
                let (Object::List(items) | Object::Dictionary(items)) =
                    &mut self.objects[*self.stack.last()?]
                else {
                    return None;
                };
                items.extend(more);
                return Some(());
            }
            b'}' => Object::Dictionary(Vec::new()),
            b']' | b')' => Object::List(Vec::new()),
            0x85..=0x87 => Object::List(self.pop(usize::from(code - 0x84))?),
            b't' => Object::List(self.since_mark().and_then(|count| self.pop(count))?),
            b'N' => Object::Plain(Value::Null),
            0x88 | 0x89 => Object::Plain((code == 0x88).into()),
            b'K' => Object::Plain(self.number(1)?.into()),
            b'M' => Object::Plain(self.number(2)?.into()),
            b'J' => self.signed(4)?,
            0x8a => self.number(1).and_then(|size| self.signed(size))?,
            b'G' => Object::Plain(f64::from_bits(self.number(8)?.swap_bytes()).into()),
            b'X' | 0x8c => {
                let length = self.number(if code == b'X' { 4 } else { 1 })?;
                Object::Plain(String::from_utf8_lossy(self.take(length)?).into())
            }
            _ => return None,
        };
        self.stack.push(self.objects.len());
        self.objects.push(object);
        Some(())
    }

    /// `budget` is in bytes, roughly.
    fn value(&self, at: usize, depth: usize, budget: &mut usize) -> Option<Value> {
        let object = self.objects.get(at).filter(|_| depth < DEEPEST)?;
        let text = if let Object::Plain(Value::String(text)) = object { text.len() } else { 0 };
        *budget = budget.checked_sub(8 + text)?;
        let mut inner = |at: &usize| self.value(*at, depth + 1, budget);
        match object {
            Object::Plain(value) => Some(value.clone()),
            Object::List(items) => items.iter().map(inner).collect(),
            Object::Dictionary(items) => {
                // Spelling out a key that holds keys would double its length at each level.
                let key = |key: Value| match key {
                    Value::String(text) => Some(text),
                    Value::Array(_) | Value::Object(_) => None,
                    plain => Some(plain.to_string()),
                };
                let pairs = items.as_chunks().0.iter().map(|[a, b]| Some((key(inner(a)?)?, inner(b)?)));
                pairs.collect::<Option<_>>().map(Value::Object)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::read;

    #[test]
    fn an_object_that_is_used_twice_keeps_its_shared_parts() {
        let value = read(b"\x80\x02](X\x01\0\0\0aq\0}q\x01(h\0J\xff\xff\xff\xffuh\x01e.");
        assert_eq!(value, Some(serde_json::json!(["a", { "a": -1 }, { "a": -1 }])));
    }

    #[test]
    fn anything_but_finite_data_is_refused() {
        assert_eq!(read(b"\x80\x02cos\ngetcwd\n)R."), None);
        assert_eq!(read(b"\x80\x02]q\0h\0a."), None);
    }
}
