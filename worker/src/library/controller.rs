//! Declaring a controller.

use std::any::Any;
use std::num::NonZeroUsize;
use std::sync::Arc;

use bulkhead_runtime::{self as runtime, Change, Halt, Keys, Outcome, View, World};
use bulkhead_support::error::one_line;

use super::cached::{Cached, DUTY, kind_of};
use super::object::Object;
use super::{Context, Plan};

/// What a controller's work is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// For a namespaced kind, or Namespaces. A reconcile sees its own namespace, and cluster-scoped objects.
    Namespace,
    /// For Nodes, or a cluster-scoped kind that is named after them. A reconcile sees cluster-scoped objects.
    Node,
    /// Not divided: one worker at a time has every object of the named kinds.
    Cluster,
}

pub(super) type Flags = Arc<dyn Any + Send + Sync>;
type Reconciler = Box<dyn Fn(&str, &Context<'_>) -> Outcome + Send + Sync>;
type Step = Box<dyn FnOnce(runtime::Controller) -> runtime::Controller>;

/// A reconciler, with the kinds that wake it and the rights that it needs.
///
/// It writes as the account `kube-system/<name>`. It is called for each object when a shard is gained, and whenever the
/// object or a related one changes. It is not called for an object that is gone: use owner references or a finalizer.
#[must_use]
pub struct Controller {
    pub(super) name: &'static str,
    pub(super) concurrency: NonZeroUsize,
    scope: Scope,
    subject: runtime::Kind,
    reconcile: Reconciler,
    steps: Vec<Step>,
}

fn halt(error: Error) -> Halt {
    Halt::Failed(one_line(error.as_ref()))
}

/// The name by which the cache of `scope` knows an object.
fn key(scope: Scope, namespace: &str, name: &str) -> String {
    if scope == Scope::Cluster && !namespace.is_empty() {
        runtime::qualified(namespace, name).into()
    } else {
        name.to_owned()
    }
}

impl Controller {
    /// `reconcile` must not block, and may be called several times for one change.
    pub fn new<K: Object>(
        name: &'static str,
        scope: Scope,
        reconcile: impl Fn(&K, &Context<'_>) -> Result<Plan, Error> + Send + Sync + 'static,
    ) -> Self {
        Self::of::<K>(name, scope, move |object, context| reconcile(object, context).map_err(halt))
    }

    /// For a reconciler that awaits outside calls. `start` copies what it needs from the cache into a future, and must
    /// have no effects of its own: the future is started only while the shard is this worker's. A move does not wait for it,
    /// so it may overlap with the next owner's, and its plan is then dropped. Give it a time-out of its own.
    pub fn awaiting<K: Object, F>(
        name: &'static str,
        scope: Scope,
        start: impl Fn(&K, &Context<'_>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Plan, Error>> + Send + 'static,
    {
        Self::of::<K>(name, scope, move |object, context| {
            context.world.call("reconcile", |_| {
                let outcome = start(object, context);
                async { outcome.await.map_err(halt) }
            })?
        })
    }

    fn of<K: Object>(
        name: &'static str,
        scope: Scope,
        reconcile: impl Fn(&K, &Context<'_>) -> Result<Plan, Halt> + Send + Sync + 'static,
    ) -> Self {
        let reconcile = move |key: &str, context: &Context<'_>| {
            Ok(context.get(key).map(|object| reconcile(object, context)).transpose()?.unwrap_or_default().0)
        };
        let seed: Step = Box::new(move |controller| match scope {
            Scope::Cluster => controller.seeded_by::<Cached<K, true>>(|change, _, keys| {
                change
                    .new
                    .map(View::meta)
                    .inspect(|meta| keys.add(&key(Scope::Cluster, &meta.namespace, &meta.name)));
            }),
            _ => controller.reconciles::<Cached<K, false>>(),
        });
        let concurrency = NonZeroUsize::new(16).unwrap_or(NonZeroUsize::MIN);
        Self {
            name,
            concurrency,
            scope,
            subject: kind_of::<K>(),
            reconcile: Box::new(reconcile),
            steps: vec![seed],
        }
    }

    fn then(mut self, step: impl FnOnce(runtime::Controller) -> runtime::Controller + 'static) -> Self {
        self.steps.push(Box::new(step));
        self
    }

    /// Caches `R`, and reconciles the objects that `related` names whenever an `R` comes, changes or goes. Names are
    /// as for [`Context::get`].
    pub fn watches<R: Object>(self, related: impl Fn(&R) -> Vec<String> + Send + Sync + 'static) -> Self {
        fn wake<R: Object, const FOR_DUTY: bool>(
            related: impl Fn(&R) -> Vec<String>,
        ) -> impl Fn(&Change<'_, Cached<R, FOR_DUTY>>, &World<'_>, &mut Keys) {
            move |change, _, keys| {
                change.sides().flat_map(|cached| related(&cached.object)).for_each(|name| keys.add(&name))
            }
        }
        match self.scope {
            Scope::Cluster => self.then(|controller| controller.watches(wake::<R, true>(related))),
            _ => self.then(|controller| controller.watches(wake::<R, false>(related))),
        }
    }

    /// Watches the `C`s that name the reconciled objects as owners, and grants the right to create, patch and delete them.
    pub fn owns<C: Object>(self) -> Self {
        let (scope, subject) = (self.scope, self.subject);
        let owners = move |child: &C| {
            let namespace =
                child.meta().namespace.as_deref().filter(|_| subject.namespaced).unwrap_or_default();
            let references =
                child.meta().owner_references.iter().flatten().filter(|owner| owner.kind == subject.name);
            references.map(|owner| key(scope, namespace, &owner.name)).collect()
        };
        // Some clusters ask for the last right of whoever sets blockOwnerDeletion.
        self.watches(owners)
            .may::<C>(&["create", "patch", "delete"])
            .then(move |controller| controller.may_on(&["update"], subject, "finalizers"))
    }

    /// Grants `create`, `patch` or `delete` on a kind. Reads and Events need no grant.
    pub fn may<K: Object>(self, verbs: &'static [&'static str]) -> Self {
        self.then(|controller| controller.may(verbs, kind_of::<K>()))
    }

    /// Grants what [`Plan::patch_status`] needs.
    pub fn may_patch_status<K: Object>(self) -> Self {
        self.then(|controller| controller.may_on(&["patch"], kind_of::<K>(), "status"))
    }

    /// How many objects each worker reconciles at once; 16 unless set. It becomes the default of the flag
    /// `--<name>-max-concurrent-reconciles`.
    pub fn max_concurrent_reconciles(self, concurrency: NonZeroUsize) -> Self {
        Self { concurrency, ..self }
    }

    pub(super) fn build(self, flags: Flags) -> Result<runtime::Controller, OutOfScope> {
        let Self { name, concurrency, scope, subject, reconcile, steps } = self;
        let shards = match scope {
            Scope::Namespace => runtime::Scope::Namespace,
            Scope::Node => runtime::Scope::Node,
            Scope::Cluster => runtime::Scope::Duty(DUTY),
        };
        let reconcile = move |key: &str, world: &World<'_>| {
            reconcile(key, &Context { world, is_duty: scope == Scope::Cluster, flags: &*flags })
        };
        let controller = runtime::Controller::new(name, shards, reconcile).concurrency(concurrency);
        let controller = steps.into_iter().fold(controller, |controller, step| step(controller));
        let is_in_a_namespace =
            |kind: &runtime::Kind| kind.namespaced || (kind.group, kind.plural) == ("", "namespaces");
        let misfit = match scope {
            Scope::Namespace => Some(subject).filter(|kind| !is_in_a_namespace(kind)),
            Scope::Node => controller.kinds().find(is_in_a_namespace),
            Scope::Cluster => None,
        };
        misfit.map_or(Ok(controller), |kind| Err(OutOfScope { name, kind: kind.to_string(), scope }))
    }
}

/// Why a reconcile failed. It is logged, and the object is tried again after a back-off.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("the controller {name} cannot have {kind} with Scope::{scope:?}; use Scope::Cluster")]
pub(super) struct OutOfScope {
    name: &'static str,
    kind: String,
    scope: Scope,
}
