//! What scouts say, as lines of a step's output. Slurm keeps only short lines whole, and a site's
//! prolog may print its own, so a message is cut into tagged lines and has a checksum.

use super::Sampled;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use rankle_model::fingerprint::Fact;
use rankle_model::{Shared, Snapshot};
use rankle_record::Step;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, BufReader, Write};

const TAG: &str = "rankle-scout ";
/// In bytes of the message. With a host name, a line stays under 1,000.
const PIECE: usize = 600;
const END: &str = ".";

#[derive(Serialize, Deserialize)]
pub enum News {
    Found(Vec<Launch>),
    /// The samples are still being taken.
    Busy,
    Sampled(Vec<(Step, Sampled)>),
}

/// One node's share of a launch, and its first round.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub id: Step,
    /// Slurm's steps that its ranks are in. Under `mpirun`, some may be in the batch script's.
    pub steps: BTreeSet<String>,
    pub program: String,
    pub size: u32,
    pub first: Snapshot,
}

pub fn send(node: &str, news: &News, output: &mut impl Write) -> io::Result<()> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(&serde_json::to_vec(news)?)?;
    let packed = packer.finish()?;
    for piece in packed.chunks(PIECE).map(|piece| BASE64_STANDARD.encode(piece)).chain([END.to_owned()]) {
        output.write_all(format!("{TAG}{node} {piece}\n").as_bytes())?;
    }
    output.flush()
}

/// Puts each node's messages together.
#[derive(Default)]
pub struct Receiver {
    begun: HashMap<String, Vec<u8>>,
    /// Thousands of nodes have much the same facts.
    bundles: HashSet<Shared<Vec<Fact>>>,
}

impl Receiver {
    /// The node and its message, if this line completes one. A damaged message counts as unsaid.
    pub fn take(&mut self, line: &str) -> Option<(String, News)> {
        let (node, piece) = line.rsplit_once(TAG)?.1.trim_end().split_once(' ')?;
        if piece != END {
            let _ = BASE64_STANDARD.decode_vec(piece, self.begun.entry(node.to_owned()).or_default());
            return None;
        }
        let (node, packed) = self.begun.remove_entry(node)?;
        let mut news = serde_json::from_reader(BufReader::new(GzDecoder::new(&packed[..]))).ok()?;
        if let News::Sampled(all) = &mut news {
            let portraits = all.iter_mut().filter_map(|(_, sampled)| sampled.portrait.as_mut());
            portraits.for_each(|portrait| portrait.share(&mut self.bundles));
        }
        Some((node, news))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_may_be_mixed_and_one_that_is_lost_spoils_only_its_message() {
        let program: String = std::iter::repeat_with(fastrand::alphanumeric).take(5000).collect();
        let (steps, first) = Default::default();
        let news = News::Found(vec![Launch { id: 7, steps, program: program.clone(), size: 2, first }]);
        let lines = |node| {
            let mut bytes = Vec::new();
            send(node, &news, &mut bytes).unwrap();
            Vec::from_iter(String::from_utf8(bytes).unwrap().lines().map(str::to_owned))
        };
        let (whole, mut cut) = (lines("n1"), lines("n2"));
        cut[2] = "the prolog says hello".to_owned();
        let mut receiver = Receiver::default();
        let mixed = whole.iter().zip(&cut).flat_map(|(a, b)| [format!("0: {a}"), b.clone()]);
        let heard = Vec::from_iter(mixed.filter_map(|line| receiver.take(&line)));
        assert!(
            matches!(&heard[..], [(node, News::Found(all))] if node == "n1" && all[0].program == program)
        );
        assert!(whole.iter().all(|line| line.len() < 900));
    }
}
