//! Errors as people read them.

use std::error::Error;

/// An error and its causes on one line. Causes that the text already holds are not repeated, and of each
/// only the first line is kept.
pub fn one_line(error: &dyn Error) -> String {
    let mut line = String::new();
    for cause in std::iter::successors(Some(error), |&error| error.source()) {
        let text = cause.to_string();
        let text = text.lines().next().unwrap_or_default();
        if !line.contains(text) {
            line.push_str(if line.is_empty() { "" } else { ": " });
            line.push_str(text);
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("{0}")]
    struct Failure(&'static str, #[source] Option<Box<Failure>>);

    #[test]
    fn causes_are_joined_without_repeats_or_quoted_files() {
        let root = Failure("bad indentation\n 3 | token: hunter2", None);
        let middle = Failure("cannot parse: bad indentation", Some(root.into()));
        let error = Failure("cannot start", Some(middle.into()));
        assert_eq!(one_line(&error), "cannot start: cannot parse: bad indentation");
    }
}
