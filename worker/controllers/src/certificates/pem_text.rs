//! Finds the PEM block that the apiserver finds.
//!
//! Go's parser takes a BEGIN only at the start of a line, skips headers and damaged blocks, and has changed between
//! releases in how it does so. Only texts that need none of that are read here.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

const BEGIN: &[u8] = b"-----BEGIN";
const END: &[u8] = b"-----END";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NoBlock {
    #[error("PEM block type must be {0}")]
    Missing(&'static str),
    #[error("it has more than one PEM block, or a part of another")]
    Several,
    #[error("its PEM block has more than plain base64")]
    Damaged,
}

/// The content of the only block in `field`, which is a text in base64. Other text around the block is allowed.
pub fn only_block(field: &str, label: &'static str) -> Result<Vec<u8>, NoBlock> {
    let text = BASE64_STANDARD.decode(field).unwrap_or_default();
    if count(&text, BEGIN) > 1 || count(&text, END) > 1 {
        return Err(NoBlock::Several);
    }
    read_first(&text, label)
}

/// Like [`only_block`], for the first of a chain.
pub fn first_block(field: &str, label: &'static str) -> Result<Vec<u8>, NoBlock> {
    read_first(&BASE64_STANDARD.decode(field).unwrap_or_default(), label)
}

fn read_first(text: &[u8], label: &'static str) -> Result<Vec<u8>, NoBlock> {
    let is_boundary = |line: &[u8], start: &[u8]| {
        line.trim_ascii_end() == [start, b" ", label.as_bytes(), b"-----"].concat()
    };
    let mut lines = text.split(|byte| *byte == b'\n');
    if !lines.find(|line| count(line, BEGIN) > 0).is_some_and(|line| is_boundary(line, BEGIN)) {
        return Err(NoBlock::Missing(label));
    }
    let mut content: Vec<u8> = Vec::new();
    for line in lines {
        if is_boundary(line, END) {
            return BASE64_STANDARD.decode(content).map_err(|_| NoBlock::Damaged);
        }
        content.extend(line.iter().filter(|byte| !b" \t\r".contains(byte)));
    }
    Err(NoBlock::Damaged)
}

fn count(text: &[u8], marker: &[u8]) -> usize {
    text.windows(marker.len()).filter(|window| *window == marker).count()
}
