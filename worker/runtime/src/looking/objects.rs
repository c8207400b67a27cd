//! Objects as messages name them.

use bulkhead_feeds::Kind;
use bulkhead_proto::insight::ObjectRef;

pub fn reference(kind: Kind, namespace: &str, name: &str) -> ObjectRef {
    ObjectRef {
        group: kind.group.into(),
        version: kind.version.into(),
        kind: kind.name.into(),
        resource: kind.plural.into(),
        namespace: if kind.namespaced { namespace } else { "" }.into(),
        name: name.into(),
    }
}

pub fn kind_of(object: &ObjectRef) -> Kind {
    let ObjectRef { group, version, kind, resource, namespace, .. } = object;
    Kind::discovered(group, version, kind, resource, !namespace.is_empty())
}

/// In any version.
pub fn is_same_kind(a: Kind, b: Kind) -> bool {
    (a.group, a.plural) == (b.group, b.plural)
}
