//! A crate's modules without their tests, and which of them uses which.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// The segments of a path. A module's own starts with `crate`.
pub type Segments = Vec<String>;

/// Ends the search through globs and re-exports that lead to each other.
const LONGEST_DETOUR: usize = 8;

#[derive(Default)]
struct Module {
    defined: BTreeSet<String>,
    imported: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// Each path in its code and its private imports. A re-export alone is no use.
    mentioned: BTreeSet<Segments>,
}

#[derive(Default)]
pub struct Modules(BTreeMap<Segments, Module>);

enum Found {
    Module(Segments),
    ItemOf(Segments),
}

/// Gives a file's text, if there is such a file.
type Read<'a> = &'a dyn Fn(&Path) -> Option<String>;

impl Modules {
    pub fn read(root: &Path, read: Read) -> Self {
        let mut modules = Self::default();
        let items = items_in(&[root.to_owned()], read);
        modules.add(vec!["crate".to_owned()], items, root.parent().unwrap(), read);
        modules
    }

    fn add(&mut self, path: Segments, items: Vec<Item>, folder: &Path, read: Read) {
        let mut module = Module::default();
        for item in items.into_iter().filter(|item| !is_for_tests(item)) {
            match item {
                Item::Mod(child) => {
                    let name = child.ident.to_string();
                    let folder = folder.join(&name);
                    let items = match child.content {
                        Some((_, items)) => items,
                        None => items_in(&[folder.with_extension("rs"), folder.join("mod.rs")], read),
                    };
                    self.add(joined(&path, &name), items, &folder, read);
                }
                Item::Use(import) => {
                    module.import(&[], &import.tree, matches!(import.vis, Visibility::Inherited));
                }
                item => {
                    module.defined.extend(name_of(&item));
                    collect_paths(item.to_token_stream(), &mut module.mentioned);
                }
            }
        }
        self.0.insert(path, module);
    }

    /// Each module with each other one that defines something that it names.
    pub fn uses(&self) -> BTreeSet<(Segments, Segments)> {
        let mut uses = BTreeSet::new();
        for (user, module) in &self.0 {
            for path in &module.mentioned {
                if let Some(Found::ItemOf(definer)) = self.resolve(user, path, false, LONGEST_DETOUR)
                    && definer != *user
                {
                    uses.insert((user.clone(), definer));
                }
            }
        }
        uses
    }

    /// `None` for what lies outside the crate. `goes_on` says that more segments follow the path.
    fn resolve(&self, from: &Segments, path: &[String], goes_on: bool, detours: usize) -> Option<Found> {
        let mut module = from.clone();
        for (at, name) in path.iter().enumerate() {
            match self.look_up(&module, name, goes_on || at + 1 < path.len(), detours.checked_sub(1)?)? {
                Found::Module(next) => module = next,
                item @ Found::ItemOf(_) => return Some(item),
            }
        }
        Some(Found::Module(module))
    }

    fn look_up(&self, path: &Segments, name: &str, goes_on: bool, detours: usize) -> Option<Found> {
        let module = self.0.get(path)?;
        let child = joined(path, name);
        match name {
            "crate" => Some(Found::Module(vec![name.to_owned()])),
            "self" => Some(Found::Module(path.clone())),
            "super" => Some(Found::Module(path[..path.len() - 1].to_vec())),
            // A function may have the name of a module.
            _ if goes_on && self.0.contains_key(&child) => Some(Found::Module(child)),
            _ if module.defined.contains(name) => Some(Found::ItemOf(path.clone())),
            _ if module.imported.contains_key(name) => {
                self.resolve(path, &module.imported[name], goes_on, detours)
            }
            _ if self.0.contains_key(&child) => Some(Found::Module(child)),
            _ => (module.globs.iter().filter(|glob| glob[0] != name))
                .find_map(|glob| self.resolve(path, &joined(glob, name), goes_on, detours)),
        }
    }
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &UseTree, is_private: bool) {
        let (ident, alias) = match tree {
            UseTree::Path(path) => return self.import(&joined(prefix, &path.ident), &path.tree, is_private),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(prefix, tree, is_private));
            }
            UseTree::Glob(_) => return self.globs.push(prefix.to_vec()),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        let path = if ident == "self" { prefix.to_vec() } else { joined(prefix, ident) };
        if is_private {
            self.mentioned.insert(path.clone());
        }
        self.imported.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path);
    }
}

fn joined(path: &[String], name: impl ToString) -> Segments {
    [path, &[name.to_string()]].concat()
}

fn items_in(files: &[PathBuf], read: Read) -> Vec<Item> {
    let text = files.iter().find_map(|file| read(file)).unwrap_or_else(|| panic!("cannot read {files:?}"));
    let file = syn::parse_file(&text).unwrap_or_else(|error| panic!("cannot parse {files:?}: {error}"));
    file.items
}

fn is_for_tests(item: &Item) -> bool {
    let tokens: Vec<_> = item.to_token_stream().into_iter().collect();
    let attributes = tokens.chunks_exact(2).take_while(|pair| pair[0].to_string() == "#");
    attributes
        .map(|pair| pair[1].to_string().replace(' ', ""))
        .any(|attribute| attribute == "[cfg(test)]" || attribute.starts_with("[cfg(all(test,"))
}

fn name_of(item: &Item) -> Option<String> {
    let ident = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(ident.to_string())
}

/// It reads tokens and not syntax, so that it also sees into macro calls.
fn collect_paths(tokens: TokenStream, paths: &mut BTreeSet<Segments>) {
    let mut path = Segments::new();
    let mut punctuation = String::new();
    for token in tokens {
        match token {
            TokenTree::Punct(mark) => {
                punctuation.push(mark.as_char());
                continue;
            }
            TokenTree::Ident(name) if punctuation == "::" => path.push(name.to_string()),
            // Nothing is called ".", so a field or a method leads nowhere.
            TokenTree::Ident(name) => {
                let start = if punctuation == "." { ".".to_owned() } else { name.to_string() };
                paths.insert(std::mem::replace(&mut path, vec![start]));
            }
            TokenTree::Group(group) => collect_paths(group.stream(), paths),
            TokenTree::Literal(_) => {}
        }
        punctuation.clear();
    }
    paths.insert(path);
}
