//! Finds an instruction's source line in a code object's table, which has had three formats.

/// `instruction` counts two-byte units. `None` is for one that the compiler gave no line.
pub fn line(minor: u8, table: &[u8], first_line: i32, instruction: u64) -> Option<u32> {
    let first = i64::from(first_line);
    let line = match minor {
        ..=9 => by_starts(table, first, instruction * 2),
        10 => by_ranges(table, first, instruction * 2)?,
        _ => by_locations(table, first, instruction)?,
    };
    u32::try_from(line).ok().filter(|&line| line > 0)
}

/// Each pair is a step in bytes to where a line starts, and the step in lines.
fn by_starts(table: &[u8], mut line: i64, offset: u64) -> i64 {
    let mut start = 0;
    for &[bytes, lines] in table.as_chunks().0 {
        start += u64::from(bytes);
        if start > offset {
            break;
        }
        line += i64::from(lines as i8);
    }
    line
}

/// Each pair is the length of a range in bytes, and the step to its line.
fn by_ranges(table: &[u8], mut line: i64, offset: u64) -> Option<i64> {
    let mut end = 0;
    for &[bytes, lines] in table.as_chunks().0 {
        let step = Some(lines as i8).filter(|&step| step != i8::MIN);
        end += u64::from(bytes);
        line += step.map_or(0, i64::from);
        if end > offset {
            return step.map(|_| line);
        }
    }
    None
}

/// Only the first byte of an entry has its top bit set. That byte has the entry's form and length.
fn by_locations(table: &[u8], mut line: i64, instruction: u64) -> Option<i64> {
    let mut end = 0;
    for (at, head) in table.iter().enumerate().filter(|&(_, byte)| byte & 0x80 != 0) {
        let form = head >> 3 & 15;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed(&table[at + 1..]),
            _ => 0,
        };
        end += u64::from(head & 7) + 1;
        if end > instruction {
            return (form != 15).then_some(line);
        }
    }
    None
}

/// Six bits to a byte, lowest first, with the sign in the very lowest.
fn signed(bytes: &[u8]) -> i64 {
    let mut value = 0;
    for (index, byte) in bytes.iter().take(6).enumerate() {
        value |= i64::from(byte & 63) << (6 * index);
        if byte & 64 == 0 {
            break;
        }
    }
    if value & 1 == 1 { -(value >> 1) } else { value >> 1 }
}
