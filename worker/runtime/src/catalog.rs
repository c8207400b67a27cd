//! The kinds that the apiserver serves, from its aggregated discovery documents.

use bulkhead_feeds::{Kind, Name, Query};
use serde::Deserialize;

use crate::object::null_as_default;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    /// In the most preferred version that has it.
    pub kind: Kind,
    /// Every version that has it.
    pub versions: Vec<Name>,
    pub verbs: Vec<Name>,
    pub subresources: Vec<Name>,
    pub short_names: Vec<Name>,
}

impl Resource {
    pub fn supports(&self, verb: &str) -> bool {
        self.verbs.iter().any(|supported| supported == verb)
    }

    /// Whether its metadata is cached. Events are many, own nothing, and expire by themselves, so they are not.
    /// What cannot be deleted is neither collected nor counted.
    pub fn is_watched(&self) -> bool {
        let is_event = self.kind.plural == "events" && matches!(self.kind.group, "" | "events.k8s.io");
        ["list", "watch", "delete"].iter().all(|verb| self.supports(verb)) && !is_event
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    pub resources: Vec<Resource>,
    /// The `group/version`s whose servers do not answer. They may hold kinds that are not listed.
    pub unavailable: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct Document {
    #[serde(deserialize_with = "null_as_default")]
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: crate::object::Meta,
    versions: Vec<GroupVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersion {
    version: Name,
    freshness: Name,
    resources: Vec<Served>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Served {
    resource: Name,
    response_kind: Option<ResponseKind>,
    scope: Name,
    #[serde(deserialize_with = "null_as_default")]
    verbs: Vec<Name>,
    subresources: Vec<Subresource>,
    short_names: Vec<Name>,
}

#[derive(Deserialize)]
struct ResponseKind {
    kind: Name,
}

#[derive(Deserialize)]
struct Subresource {
    subresource: Name,
}

impl Catalog {
    /// Whether objects of this kind add kinds to the API.
    pub(crate) fn is_extended_by(kind: Kind) -> bool {
        matches!(kind.group, "apiextensions.k8s.io" | "apiregistration.k8s.io")
    }

    pub(crate) fn queries() -> [Query; 2] {
        ["/api", "/apis"].map(|path| Query::get(path).accepting(AGGREGATED))
    }

    pub(crate) fn new(documents: [Document; 2]) -> Self {
        let mut catalog = Self::default();
        for Group { metadata, versions } in documents.into_iter().flat_map(|document| document.items) {
            let first_of_group = catalog.resources.len();
            for GroupVersion { version, freshness, resources } in versions {
                if freshness == "Stale" {
                    catalog.unavailable.push(format!("{}/{version}", metadata.name));
                    continue;
                }
                for Served { resource, response_kind, scope, verbs, subresources, short_names } in resources {
                    let mut of_group = catalog.resources[first_of_group..].iter_mut();
                    if let Some(known) = of_group.find(|known| known.kind.plural == resource) {
                        known.versions.push(version.clone());
                    } else if let Some(ResponseKind { kind }) =
                        response_kind.filter(|response| !response.kind.is_empty())
                    {
                        catalog.resources.push(Resource {
                            kind: Kind::discovered(
                                &metadata.name,
                                &version,
                                &kind,
                                &resource,
                                scope == "Namespaced",
                            ),
                            versions: vec![version.clone()],
                            verbs,
                            subresources: subresources.into_iter().map(|served| served.subresource).collect(),
                            short_names,
                        });
                    }
                }
            }
        }
        catalog.resources.sort_by_key(|resource| resource.kind);
        catalog
    }

    /// Adds the kinds that `before` had and whose servers do not answer now. Their objects are still there.
    pub(crate) fn keep_unavailable(&mut self, before: &Self) {
        let is_silent = |kind: Kind| self.unavailable.contains(&format!("{}/{}", kind.group, kind.version));
        let kept: Vec<_> = before
            .resources
            .iter()
            .filter(|resource| is_silent(resource.kind) && !self.serves(resource.kind))
            .cloned()
            .collect();
        self.resources.extend(kept);
        self.resources.sort_by_key(|resource| resource.kind);
    }

    /// By group and kind, as owner references and scale targets name it. Kubernetes' own clients also take a
    /// kind that is all in lower case, and no other spelling.
    pub fn find(&self, group: &str, kind: &str) -> Option<&Resource> {
        let in_lower_case = |resource: &&Resource| {
            resource.kind.name.bytes().map(|letter| letter.to_ascii_lowercase()).eq(kind.bytes())
        };
        let exact = self.group(group).find(|resource| resource.kind.name == kind);
        exact.or_else(|| self.group(group).find(in_lower_case))
    }

    /// As kubectl takes it: `deploy`, `Deployment`, `deployments.apps` or `deployments.v1.apps`. Of several groups that
    /// have the name, Kubernetes' own come first.
    pub(crate) fn find_as_typed(&self, typed: &str) -> Option<&Resource> {
        let (name, group) = typed.split_once('.').map_or((typed, None), |(name, group)| (name, Some(group)));
        let is_in_group = |resource: &&Resource| {
            let with_version = |version: &Name| format!("{version}.{}", resource.kind.group);
            let mut spellings =
                resource.versions.iter().map(with_version).chain([resource.kind.group.into()]);
            group.is_none_or(|group| spellings.any(|spelling| spelling.eq_ignore_ascii_case(group)))
        };
        let is_named = |resource: &&Resource| {
            let short = resource.short_names.iter().map(Name::as_str);
            short.chain([resource.kind.name, resource.kind.plural]).any(|it| it.eq_ignore_ascii_case(name))
        };
        let distance = |group: &str| (!group.is_empty(), group.contains('.'), !group.ends_with(".k8s.io"));
        let found = self.resources.iter().filter(is_named).filter(is_in_group);
        found.min_by_key(|resource| distance(resource.kind.group))
    }

    /// In any version.
    pub fn serves(&self, kind: Kind) -> bool {
        self.find_plural(kind.group, kind.plural).is_some()
    }

    pub fn find_plural(&self, group: &str, plural: &str) -> Option<&Resource> {
        self.group(group).find(|resource| resource.kind.plural == plural)
    }

    pub fn group<'a>(&'a self, group: &str) -> impl Iterator<Item = &'a Resource> {
        let first = self.resources.partition_point(|resource| resource.kind.group < group);
        self.resources[first..].iter().take_while(move |resource| resource.kind.group == group)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_resource_is_listed_once_in_its_preferred_version() {
        let served = |plural, kind| json!({"resource": plural, "responseKind": {"kind": kind}, "scope": "Namespaced", "verbs": ["list"]});
        let core = json!({"items": [{"metadata": {}, "versions": [{"version": "v1", "resources": [served("pods", "Pod")]}]}]});
        let groups = json!({"items": [{"metadata": {"name": "zoo.io"}, "versions": [
            {"version": "v3", "freshness": "Stale"},
            {"version": "v2", "resources": [served("cats", "Cat")]},
            {"version": "v1", "resources": [served("cats", "Cat"), served("dodos", "Dodo")]},
        ]}]});
        let catalog = Catalog::new([core, groups].map(|document| serde_json::from_value(document).unwrap()));

        assert_eq!(catalog.resources.len(), 3);
        assert_eq!(catalog.find("", "Pod").unwrap().kind, Kind::namespaced("", "v1", "Pod", "pods"));
        let cats = catalog.find("zoo.io", "Cat").unwrap();
        assert_eq!((cats.kind.version, cats.versions.join(",").as_str()), ("v2", "v2,v1"));
        assert_eq!(catalog.find_plural("zoo.io", "dodos").unwrap().kind.version, "v1");
        assert_eq!(catalog.unavailable, ["zoo.io/v3"]);
    }

    fn zoo(versions: serde_json::Value) -> Catalog {
        let groups = json!({"items": [{"metadata": {"name": "zoo.io"}, "versions": versions}]});
        Catalog::new([json!({"items": []}), groups].map(|document| serde_json::from_value(document).unwrap()))
    }

    fn with_big_cats(version: &str) -> serde_json::Value {
        json!({"version": version, "resources": [{"resource": "bigcats", "responseKind": {"kind": "BigCat"}}]})
    }

    #[test]
    fn a_kind_is_found_as_it_is_spelt_or_all_in_lower_case() {
        let catalog = zoo(json!([with_big_cats("v1")]));
        let spellings = ["BigCat", "bigcat", "bigCat", "BIGCAT", "bigcats"];
        assert_eq!(
            spellings.map(|kind| catalog.find("zoo.io", kind).is_some()),
            [true, true, false, false, false]
        );
    }

    #[test]
    fn a_kind_stays_while_its_server_is_silent_but_not_once_it_is_removed() {
        let silent = json!({"version": "v2", "freshness": "Stale"});
        let version_after = |versions| {
            let mut catalog = zoo(versions);
            catalog.keep_unavailable(&zoo(json!([with_big_cats("v2")])));
            catalog.resources.iter().map(|resource| resource.kind.version).collect::<Vec<_>>()
        };
        assert_eq!(version_after(json!([silent])), ["v2"]);
        assert_eq!(version_after(json!([silent, with_big_cats("v1")])), ["v1"]);
        assert_eq!(version_after(json!([])), [""; 0]);
    }
}
