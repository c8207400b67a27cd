//! What a controller that works on all discovered kinds can see of them.

use bulkhead_feeds::{ApiError, Kind, Query};

use super::world::World;
use crate::cache::{Question, Sieve, Table, Tables};
use crate::catalog::Catalog;
use crate::object::{IndexKey, Meta, OwnerRef, Uid};
use crate::plan::Halt;

impl<'a> World<'a> {
    /// The kinds that are served, a few seconds old at worst, and those last seen of servers that do not answer.
    /// Empty unless the controller uses discovery.
    pub fn catalog(&self) -> &'a Catalog {
        static NONE: Catalog = Catalog { resources: Vec::new(), unavailable: Vec::new() };
        self.discovered.catalog.as_ref().unwrap_or(&NONE)
    }

    /// Only what is served right now.
    pub fn live_catalog(&self) -> Result<Catalog, Halt> {
        let [legacy, groups] = Catalog::queries().map(|query| self.ask(query));
        Ok(Catalog::new([legacy??, groups??]))
    }

    /// Lists a kind live, in `namespace` or everywhere if that is empty. Labels and annotations are left out.
    pub fn live_list(
        &self,
        kind: Kind,
        namespace: &str,
        sieve: Sieve,
    ) -> Result<Result<Vec<Meta>, ApiError>, Halt> {
        self.answer(Question::List(Query::metadata_list(kind, namespace), sieve))
    }

    /// The cached metadata of a kind in the [catalog](World::catalog), for a controller that watches every kind.
    /// `None` if the kind is not listed yet, cannot be, or is namespaced while this world is not.
    pub fn metadata(&self, kind: Kind) -> Option<Metadata<'a>> {
        self.glimpse(kind)?;
        let view =
            self.discovered.views.get(&kind).filter(|view| !self.context.unlistable.contains(&view.id))?;
        Some(Metadata(self.table_of(view)))
    }

    /// Like [`World::metadata`], but the table is never listed again before the plan's writes. For a plan that
    /// rests on live reads and preconditions alone.
    pub fn glimpse(&self, kind: Kind) -> Option<Metadata<'a>> {
        let view = self.discovered.views.get(&kind)?;
        (self.reaches(kind) && view.is_synced(self.home.filter(|_| kind.namespaced)))
            .then(|| Metadata(self.unrecorded_table_of(view)))
    }

    /// Whether [`World::metadata`] has the kind, or is meant to once it is listed.
    pub fn is_watched(&self, kind: Kind) -> bool {
        self.discovered.views.contains_key(&kind)
    }

    /// Whether [`World::metadata`] lacks the kind only because its list is under way, and has not failed.
    pub fn is_being_listed(&self, kind: Kind) -> bool {
        let is_sound = self.discovered.views.get(&kind).is_some_and(|view| view.trouble.lock().is_none());
        is_sound && self.reaches(kind) && self.glimpse(kind).is_none()
    }

    /// A [glimpse](World::glimpse) of the objects of all kinds that name `owner`: those in this namespace, or
    /// the cluster-scoped ones if the world has none.
    pub fn dependents(&self, owner: &Uid) -> impl Iterator<Item = (Kind, &'a Meta)> + use<'a> {
        self.find_in_every_kind(self.own_tables(), IndexKey::owner(owner))
    }

    /// The kinds that held dependents of `owner` when this worker saw them leave the API.
    pub fn withdrawn_kinds_owned_by(&self, owner: &Uid) -> impl Iterator<Item = Kind> {
        let withdrawn = self.discovered.withdrawn.iter();
        withdrawn.filter(move |(_, owners)| owners.contains(owner)).map(|(kind, _)| *kind)
    }

    /// Like [`World::dependents`], the objects that [wait for their dependents](Meta::waits_for_dependents).
    pub fn waiting_owners(&self) -> impl Iterator<Item = (Kind, &'a Meta)> + use<'a> {
        let held_by = |finalizer| self.find_in_every_kind(self.own_tables(), IndexKey::held_by(finalizer));
        held_by(Meta::ORPHAN)
            .chain(held_by(Meta::FOREGROUND).filter(|(_, meta)| !meta.has_finalizer(Meta::ORPHAN)))
    }

    /// The one with this UID, in this namespace or in none.
    pub fn waiting_owner(&self, uid: &Uid) -> Option<&'a Meta> {
        let find = |tables| self.find_in_every_kind(tables, IndexKey::held(uid)).next();
        find(self.local)
            .or_else(|| find(self.shared))
            .map(|(_, owner)| owner)
            .filter(|owner| owner.waits_for_dependents())
    }

    /// Whether this worker saw the deletion of an object of this group, kind, name and UID in the last two minutes.
    pub fn saw_deletion_of(&self, owner: &OwnerRef) -> bool {
        self.departures.include(owner)
    }

    fn reaches(&self, kind: Kind) -> bool {
        !kind.namespaced || !self.namespace().is_empty()
    }

    fn own_tables(&self) -> &'a Tables {
        if self.namespace().is_empty() { self.shared } else { self.local }
    }

    fn find_in_every_kind(
        &self,
        tables: &'a Tables,
        key: IndexKey,
    ) -> impl Iterator<Item = (Kind, &'a Meta)> + use<'a> {
        let views = &self.discovered.views;
        // By table first, since a namespace holds few of the kinds that there are.
        let with_kind = move |(id, table): (_, &'a Table)| {
            table.indexed(key).next()?;
            let (kind, _) = views.iter().find(|(_, view)| &view.id == id)?;
            Some(table.indexed(key).map(|object| (*kind, object.metadata())))
        };
        tables.iter().map(|(id, table)| (id, &**table)).filter_map(with_kind).flatten()
    }
}

/// The objects of one discovered kind, without their annotations.
#[derive(Clone, Copy)]
pub struct Metadata<'a>(&'a Table);

impl<'a> Metadata<'a> {
    pub fn get(self, name: &str) -> Option<&'a Meta> {
        self.0.get(name).map(|object| object.metadata())
    }

    pub fn all(self) -> impl ExactSizeIterator<Item = &'a Meta> {
        self.0.objects().map(|object| object.metadata())
    }

    pub fn owned_by(self, owner: &Uid) -> impl Iterator<Item = &'a Meta> + use<'a> {
        self.0.indexed(IndexKey::owner(owner)).map(|object| object.metadata())
    }
}
