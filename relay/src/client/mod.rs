//! A worker's side: it attends every relay, and reads each topic from the best one.

mod choice;
#[cfg(test)]
mod choice_tests;
mod directory;
mod tap;

pub use directory::Directory;
