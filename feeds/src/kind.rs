//! A kind of object, and its place in the API's paths.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A short string. Most names, label keys and label values fit without an allocation.
pub type Name = compact_str::CompactString;

/// Owner references and scale targets hold free text, which must stay within one path segment.
pub(crate) const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    /// Empty for the core group.
    pub group: &'static str,
    pub version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

impl Kind {
    pub const NAMESPACE: Self = Self::cluster_scoped("", "v1", "Namespace", "namespaces");

    pub const fn namespaced(
        group: &'static str,
        version: &'static str,
        name: &'static str,
        plural: &'static str,
    ) -> Self {
        Self { group, version, name, plural, namespaced: true }
    }

    pub const fn cluster_scoped(
        group: &'static str,
        version: &'static str,
        name: &'static str,
        plural: &'static str,
    ) -> Self {
        Self { group, version, name, plural, namespaced: false }
    }

    /// A kind that the apiserver announced.
    pub fn discovered(group: &str, version: &str, name: &str, plural: &str, namespaced: bool) -> Self {
        let [group, version, name, plural] = [group, version, name, plural].map(keep_word);
        Self { group, version, name, plural, namespaced }
    }

    pub fn api_version(&self) -> Cow<'static, str> {
        match self.group {
            "" => self.version.into(),
            group => format!("{group}/{}", self.version).into(),
        }
    }

    /// The path of the objects in `namespace`, or of all of them if it is empty.
    pub fn collection_path(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let (api_version, plural) = (self.api_version(), self.plural);
        if self.namespaced && !namespace.is_empty() {
            format!("/{root}/{api_version}/namespaces/{}/{plural}", utf8_percent_encode(namespace, SEGMENT))
        } else {
            format!("/{root}/{api_version}/{plural}")
        }
    }

    pub fn object_path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection_path(namespace), utf8_percent_encode(name, SEGMENT))
    }
}

/// Each distinct word is kept for the life of the process, which lets kinds and collections be copied freely.
pub fn keep_word(word: &str) -> &'static str {
    static WORDS: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut words = WORDS.lock();
    words.get(word).copied().unwrap_or_else(|| {
        let kept: &'static str = word.to_owned().leak();
        words.insert(kept);
        kept
    })
}

/// As kubectl names a resource: `pods`, `deployments.apps`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group {
            "" => f.write_str(self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_follow_group_and_scope() {
        let sets = Kind::namespaced("apps", "v1", "ReplicaSet", "replicasets");
        assert_eq!(sets.object_path("shop", "web"), "/apis/apps/v1/namespaces/shop/replicasets/web");
        assert_eq!(sets.collection_path(""), "/apis/apps/v1/replicasets");
        let nodes = Kind::discovered("", "v1", "Node", "nodes", false);
        assert_eq!(nodes.object_path("shop", "n1"), "/api/v1/nodes/n1");
    }

    #[test]
    fn a_name_cannot_leave_its_segment() {
        let pods = Kind::namespaced("", "v1", "Pod", "pods");
        assert_eq!(pods.object_path("a", "../x?y#z "), "/api/v1/namespaces/a/pods/..%2Fx%3Fy%23z%20");
    }
}
