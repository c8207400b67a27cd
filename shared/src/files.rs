//! The small files that flags name. Errors do not name the file, since the flag's own error does.

use std::io::Read;
use std::path::Path;

use pem::Pem;
use serde::de::DeserializeOwned;

use crate::error::one_line;

/// All that a ConfigMap or Secret can hold.
const LARGEST_FILE: u64 = 1 << 20;
const DEEPEST_NESTING: usize = 32;

/// Without a byte order mark.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > LARGEST_FILE {
        return Err("it is larger than 1 MiB".to_owned());
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// The text, and the blocks in it.
pub fn read_pem(path: impl AsRef<Path>) -> Result<(String, Vec<Pem>), String> {
    let text = read_text(path)?;
    // The parser's own message may quote a part of a key.
    let blocks = pem::parse_many(&text).map_err(|_| "it is not well-formed PEM")?;
    Ok((text, blocks))
}

/// Also reads JSON. A key that occurs twice is an error.
pub fn read_yaml<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<T, String> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: DEEPEST_NESTING },
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(&read_text(path)?, options).map_err(|error| one_line(&error))
}
