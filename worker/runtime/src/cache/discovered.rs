//! What is known of the apiserver's kinds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bulkhead_feeds::Kind;

use super::view::CachedView;
use crate::catalog::Catalog;
use crate::object::Uid;

#[derive(Default)]
pub struct Discovered {
    /// `None` until discovery has succeeded once.
    pub catalog: Option<Catalog>,
    /// For each kind that is watched, a view that has all of its objects.
    pub views: BTreeMap<Kind, Arc<CachedView>>,
    /// The kinds that left the API while they had objects, with the owners that those named. They may come back.
    pub withdrawn: BTreeMap<Kind, BTreeSet<Uid>>,
}
