//! What can be done to which part of the cluster.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Worker,
    Relay,
    Coordinator,
    EtcdMember,
    ApiServer,
    SecondApiServer,
    /// It must admit every change of a ClusterRole, and so of the fence.
    Webhook,
}

/// A worker's or relay's uplinks lead to the coordinators, and a coordinator's to etcd. An etcd member's are the
/// coordinators' links to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Links {
    Uplinks,
    ApiServer,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Blow {
    Kill,
    /// SIGTERM, and SIGKILL if it still runs when the fault ends.
    Terminate,
    Pause,
    /// Connections are closed.
    Cut(Links),
    /// Nothing passes, and what was sent meanwhile arrives afterwards.
    Freeze(Links),
    /// The connections to the apiserver that are open pass nothing ever again, and new ones work.
    Silence,
    /// Every new request gets this status.
    Answer(u16),
    FailWrites,
    HoldWatches,
    /// Every request takes a second longer.
    Slow,
    /// Its caches are seconds behind etcd.
    Lag,
}

impl Blow {
    /// Whether its victim goes on heartbeating, so that only its health can tell.
    pub fn is_gray(self) -> bool {
        matches!(
            self,
            Self::Answer(_)
                | Self::FailWrites
                | Self::HoldWatches
                | Self::Cut(Links::ApiServer)
                | Self::Freeze(Links::ApiServer)
        )
    }
}

pub fn describe(victim: Role, blow: Blow) -> String {
    let role = match victim {
        Role::Worker => "worker",
        Role::Relay => "relay",
        Role::Coordinator => "coordinator",
        Role::EtcdMember => "etcd member",
        Role::ApiServer => "apiserver",
        Role::SecondApiServer => "second apiserver",
        Role::Webhook => "webhook on ClusterRoles",
    };
    let peers = |links| match (links, victim) {
        (Links::All, _) | (_, Role::Webhook) => "everything",
        (Links::ApiServer, _) => "the apiserver",
        (Links::Uplinks, Role::Coordinator) => "etcd",
        (Links::Uplinks, _) => "the coordinators",
    };
    match blow {
        Blow::Kill => format!("{role} killed"),
        Blow::Terminate => format!("{role} terminated"),
        Blow::Silence => format!("{role}'s open connections go silent"),
        Blow::Answer(401) => format!("{role}'s credentials are refused"),
        Blow::Answer(403) => format!("{role}'s rights are gone"),
        Blow::Answer(code) => format!("{role} is answered with {code}"),
        Blow::FailWrites => format!("{role}'s writes fail"),
        Blow::HoldWatches => format!("{role}'s watches stop"),
        Blow::Slow => format!("{role} is slow"),
        Blow::Lag => format!("{role} lags"),
        Blow::Pause => format!("{role} paused"),
        Blow::Cut(links) => format!("{role} cut off from {}", peers(links)),
        Blow::Freeze(links) => format!("{role} silently cut off from {}", peers(links)),
    }
}
