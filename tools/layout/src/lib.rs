//! Tests that dependencies point one way, between crates and inside them.

#![cfg(test)]

mod cargo;
mod circles;
mod dependencies;
mod modules;
