//! The releases of MPI, UCX, libfabric and glibc, which their files' names do not give. They are read from the
//! libraries' constant text, since a call might harm the job and cannot be made at all in a hung one.

use super::binaries::Binary;
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache, elf::FileHeader64};
use rankle_model::fingerprint::{Fact, Key, Section};
use regex::bytes::Regex;
use std::collections::BTreeSet;

/// More constant text than this is not read.
const LARGEST: u64 = 32 << 20;

/// A string that is only a release. The linker may have put it right after some other data.
const BARE: &str = r"(?-u)[^0-9a-z./_ :=-]([1-9]\d?\.\d+\.\d+(?:(?:rc|a|b|amzn)[\d.]+)?)\x00";

/// Words that only one maker's library has, its name, and where its release may be. Most are built on the last.
const MAKERS: [(&str, &str, &str); 6] = [
    ("Intel(R) MPI Library", "Intel MPI", r"(?-u)Intel\(R\) MPI Library (\d{4}[\d.]*) "),
    ("CRAY MPICH", "Cray MPICH", r"(?-u)CRAY MPICH version (\d[\d.]*)"),
    ("MVAPICH", "MVAPICH", BARE),
    ("Open MPI v%d", "Open MPI", r"(?-u)mpi_init:startup:internal-failure\x00+(\d+\.\d+\.\w+)\x00"),
    ("Open MPI v%d", "Open MPI", BARE),
    ("MPICH Version", "MPICH", BARE),
];

fn subject(name: &str) -> Option<&'static str> {
    match name.strip_suffix(".so")? {
        "libmpi" | "libmpich" | "libmpi_abi" | "libmpi_cray" | "libmpi_intel" | "libmpi_nvidia" => {
            Some("mpi")
        }
        stem if stem.starts_with("libmpi_gnu") => Some("mpi"),
        "libucp" => Some("ucx"),
        "libfabric" => Some("libfabric"),
        "libc" => Some("glibc"),
        _ => None,
    }
}

pub fn is_wanted(name: &str) -> bool {
    subject(name).is_some()
}

pub fn of(binary: &Binary) -> Option<Fact> {
    let (subject, data) = (subject(&binary.name)?, &ReadCache::new(binary.file.get()?));
    let header = FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let (_, section) = header.sections(endian, data).ok()?.section_by_name(endian, b".rodata")?;
    let text = (section.sh_size(endian) <= LARGEST).then(|| section.data(endian, data))?.ok()?;
    Some((Key::new(Section::System, subject), release(subject, text)?))
}

/// Where a library's text has several, none is taken.
fn release(subject: &str, text: &[u8]) -> Option<String> {
    let only = |pattern: &str| {
        let pattern = Regex::new(pattern).ok()?;
        let mut all = BTreeSet::from_iter(
            pattern.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_bytes())),
        );
        all.pop_first().filter(|_| all.is_empty()).map(String::from_utf8_lossy).map(String::from)
    };
    match subject {
        "glibc" => only(r"(?-u)release version (\d+\.\d+)"),
        "mpi" => {
            let has = |words: &str| memchr::memmem::find(text, words.as_bytes()).is_some();
            let (_, maker, _) = MAKERS.into_iter().find(|maker| has(maker.0))?;
            let release = MAKERS.iter().filter(|row| row.1 == maker).find_map(|row| only(row.2));
            Some(release.map_or(maker.to_owned(), |release| format!("{maker} {release}")))
        }
        _ => only(BARE),
    }
}

#[cfg(test)]
mod tests {
    use super::release;

    #[test]
    fn a_release_is_taken_only_where_there_is_no_doubt() {
        let mpich = b"MPICH Version:\t%s\0\x004.0.2\0x\x000.13.99\0from 127.0.0.1\0/src/ucx-1.20.1\0";
        assert_eq!(release("mpi", mpich).as_deref(), Some("MPICH 4.0.2"));
        assert_eq!(release("ucx", b"\0\0\x80A1.13.1\0").as_deref(), Some("1.13.1"));
        assert_eq!(release("libfabric", b"\x001.17.0\0x\x0011.5.1\0"), None);
    }
}
