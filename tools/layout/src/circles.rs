//! No modules use each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::cargo::crate_roots;
use crate::modules::{Modules, Segments};

/// The innermost module that holds both.
fn parent<'a>(user: &'a Segments, definer: &Segments) -> &'a [String] {
    &user[..user.iter().zip(definer).take_while(|(left, right)| left == right).count()]
}

/// Among its siblings, a module stands for all that is inside it. Its parent's own file is one of those siblings.
fn as_siblings(user: &Segments, definer: &Segments) -> (String, String) {
    let shared = parent(user, definer).len();
    let name = |path: &Segments| path[..path.len().min(shared + 1)].join("::");
    (name(user), name(definer))
}

/// The uses that are part of a circle.
fn circles(uses: &BTreeSet<(Segments, Segments)>) -> Vec<String> {
    let mut by_parent = BTreeMap::<_, BTreeSet<_>>::new();
    for (user, definer) in uses {
        by_parent.entry(parent(user, definer)).or_default().insert(as_siblings(user, definer));
    }
    let is_in_circle = |(user, definer): &&(Segments, Segments)| {
        let (start, next) = as_siblings(user, definer);
        reached_from(&next, &by_parent[parent(user, definer)]).contains(start.as_str())
    };
    let describe =
        |(user, definer): &(Segments, Segments)| format!("{} uses {}", user.join("::"), definer.join("::"));
    uses.iter().filter(is_in_circle).map(describe).collect()
}

fn reached_from<'a>(start: &'a str, edges: &'a BTreeSet<(String, String)>) -> BTreeSet<&'a str> {
    let mut reached = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(module) = pending.pop() {
        if reached.insert(module) {
            pending.extend(edges.iter().filter(|(from, _)| from == module).map(|(_, to)| to.as_str()));
        }
    }
    reached
}

#[test]
fn no_modules_use_each_other_in_a_circle() {
    let mut examined = 0;
    let mut report = String::new();
    for root in crate_roots() {
        let uses = Modules::read(&root, &|file| std::fs::read_to_string(file).ok()).uses();
        examined += uses.len();
        let found = circles(&uses);
        if !found.is_empty() {
            report += &format!("\n{}:\n  {}", root.display(), found.join("\n  "));
        }
    }
    assert!(examined > 500, "only {examined} uses were found, so the source was not understood");
    assert!(report.is_empty(), "modules use each other in a circle:{report}");
}

fn circles_in(root: &str, sibling: &str) -> Vec<String> {
    let read = |file: &Path| match file.to_str()? {
        "src/lib.rs" => Some(root.to_owned()),
        "src/b/mod.rs" => Some(sibling.to_owned()),
        _ => None,
    };
    circles(&Modules::read(Path::new("src/lib.rs"), &read).uses())
}

#[test]
fn a_circle_is_found_through_re_exports_globs_and_macros() {
    let root = "mod a { use crate::B; pub struct A(B); } mod b; pub use self::{a::A, b::B};";
    for b in [
        "pub struct B(Box<crate::a::A>);",
        "use super::*; pub struct B(Box<A>);",
        "use crate::a::{self as other}; pub struct B; fn f() { dbg!(other::A::new()); }",
    ] {
        assert_eq!(circles_in(root, b), ["crate::a uses crate::b", "crate::b uses crate::a"], "{b}");
    }
    assert!(circles_in(root, "pub struct B; #[cfg(test)] mod tests { use crate::A; }").is_empty());
}

#[test]
fn a_child_may_use_its_parent_only_if_the_parent_does_not_use_it() {
    let child = "use super::Parent; pub fn help(_: Parent) {}";
    assert!(circles_in("mod b; pub use b::help; struct Parent;", child).is_empty());
    let found = circles_in("mod b; struct Parent; fn run() { b::help(Parent) }", child);
    assert_eq!(found, ["crate uses crate::b", "crate::b uses crate"]);
}

#[test]
fn a_folder_counts_as_one_module() {
    let root = "mod a { pub struct A(crate::b::low::Low); } mod b;";
    let found = circles_in(root, "pub mod low { pub struct Low; } mod high { use crate::a::A; }");
    assert_eq!(found, ["crate::a uses crate::b::low", "crate::b::high uses crate::a"]);
}
